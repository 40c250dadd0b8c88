/** Counts the updates that vanish when weights are kept in a format. */

import type { HeldTensor } from "../inputs/open-tensors.js";
import { type PairSpan, submitPair } from "../measure/pairs.js";
import { spansOf } from "../measure/spans.js";
import { defineTask } from "../measure/threads/task.js";
import { withThreads } from "../measure/threads/threads.js";
import type { Cast } from "../numerics/casts.js";
import { round } from "../numerics/rounder.js";
import { sumOf } from "../support/collections.js";
import { readNumbers } from "../tensor/decode.js";
import type { Values } from "../tensor/values.js";

/** Large, so that a transposed tensor is gathered in few reads. */
const CHUNK_LENGTH = 2 ** 19;

/** Where the updates come from: the later weights, or Adam's two moments with its settings. */
export interface UpdateSource {
  others: Values[];
  adam?: AdamSettings;
}

export interface AdamSettings {
  step: number;
  lr: number;
  beta1: number;
  beta2: number;
  eps: number;
}

function differences([later]: Float64Array[], weights: Float64Array): Float64Array {
  for (let index = 0; index < later.length; index++) later[index] -= weights[index];
  return later;
}

/** Adam's step from its stored moments, without weight decay. */
function adamSteps([updates, squares]: Float64Array[], { step, lr, beta1, beta2, eps }: AdamSettings): Float64Array {
  const firstCorrection = 1 - beta1 ** step;
  const secondCorrection = 1 - beta2 ** step;
  for (let index = 0; index < updates.length; index++) {
    updates[index] = (-lr * (updates[index] / firstCorrection)) / (Math.sqrt(squares[index] / secondCorrection) + eps);
  }
  return updates;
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

export interface UpdateCounts {
  updates: number;
  nonFinite: number;
  /** For each cast. */
  lost: number[];
}

function countLost({ span, others, settings }: PairSpan<{ casts: Cast[]; adam?: AdamSettings }>): UpdateCounts {
  const { casts, adam } = settings;
  const counts = { updates: 0, nonFinite: 0, lost: casts.map(() => 0) };
  for (let start = span.start, end = start + span.count; start < end; start += CHUNK_LENGTH) {
    const read = (values: Values): Float64Array =>
      readNumbers(values, start, new Float64Array(Math.min(CHUNK_LENGTH, end - start)));
    const weights = read(span.values);
    const updates = adam ? adamSteps(others.map(read), adam) : differences(others.map(read), weights);
    for (let index = 0; index < weights.length; index++) {
      if (Number.isFinite(weights[index]) && Number.isFinite(updates[index])) {
        counts.updates += Number(updates[index] !== 0);
      } else {
        counts.nonFinite++;
        updates[index] = 0;
      }
    }
    counts.lost = casts.map((cast, index) => counts.lost[index] + lostIn(cast, weights, updates));
  }
  return counts;
}

export const COUNT_LOST = defineTask("lost-updates", countLost);

/** The counts of each pair, in their order. */
export async function countUpdates(
  pairs: readonly { weight: HeldTensor; source: UpdateSource }[],
  casts: Cast[],
  onValues: (count: number) => void,
): Promise<UpdateCounts[]> {
  const bySpan = await withThreads(undefined, async (threads) => {
    const pending: Promise<UpdateCounts[]>[] = [];
    for (const { weight, source } of pairs) {
      const work = { spans: spansOf(weight.values, []), others: source.others, settings: { casts, adam: source.adam } };
      pending.push((await submitPair(COUNT_LOST, work, threads, onValues)).results);
    }
    return Promise.all(pending);
  });
  return bySpan.map((parts) => ({
    updates: sumOf(parts, ({ updates }) => updates),
    nonFinite: sumOf(parts, ({ nonFinite }) => nonFinite),
    lost: casts.map((_, index) => sumOf(parts, ({ lost }) => lost[index])),
  }));
}
