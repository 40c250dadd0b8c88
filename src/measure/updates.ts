/** Counts the updates that vanish when weights are kept in a format. */
import type { Cast } from "../numerics/casts.js";
import { round } from "../numerics/rounder.js";
import { readNumbers } from "../read/decode.js";
import { countOf, type Values } from "../read/values.js";

/** Large, so that a transposed tensor is gathered in few reads. */
const CHUNK_LENGTH = 2 ** 19;

/** Gives the updates for a range of the weights. */
export type UpdateSource = (start: number, weights: Float64Array) => Float64Array;

export interface AdamSettings {
  step: number;
  lr: number;
  beta1: number;
  beta2: number;
  eps: number;
}

export function differenceTo(later: Values): UpdateSource {
  return (start, weights) => {
    const updates = readNumbers(later, start, new Float64Array(weights.length));
    for (let index = 0; index < updates.length; index++) updates[index] -= weights[index];
    return updates;
  };
}

/** Adam's step from its stored moments, without weight decay. */
export function adamStep(first: Values, second: Values, { step, lr, beta1, beta2, eps }: AdamSettings): UpdateSource {
  const [firstCorrection, secondCorrection] = [1 - beta1 ** step, 1 - beta2 ** step];
  return (start, { length }) => {
    const [updates, squares] = [first, second].map((moment) => readNumbers(moment, start, new Float64Array(length)));
    for (let index = 0; index < length; index++) {
      updates[index] =
        (-lr * (updates[index] / firstCorrection)) / (Math.sqrt(squares[index] / secondCorrection) + eps);
    }
    return updates;
  };
}

function lostIn(cast: Cast, weights: Float64Array, updates: Float64Array): number {
  let lost = 0;
  for (let index = 0; index < weights.length; index++) {
    if (updates[index] === 0) continue;
    const kept = round(weights[index], cast);
    if (round(kept + updates[index], cast) === kept) lost++;
  }
  return lost;
}

export function countUpdates(
  values: Values,
  source: UpdateSource,
  casts: readonly Cast[],
  onValues: (count: number) => void,
): { updates: number; nonFinite: number; lost: number[] } {
  const counts = { updates: 0, nonFinite: 0, lost: casts.map(() => 0) };
  for (let start = 0, count = countOf(values); start < count; start += CHUNK_LENGTH) {
    const weights = readNumbers(values, start, new Float64Array(Math.min(CHUNK_LENGTH, count - start)));
    const updates = source(start, weights);
    for (let index = 0; index < weights.length; index++) {
      if (Number.isFinite(weights[index]) && Number.isFinite(updates[index]))
        counts.updates += Number(updates[index] !== 0);
      else [counts.nonFinite, updates[index]] = [counts.nonFinite + 1, 0];
    }
    counts.lost = casts.map((cast, index) => counts.lost[index] + lostIn(cast, weights, updates));
    onValues(weights.length);
  }
  return counts;
}
