/** Each cast's squared errors over a span, weighted value by value. It runs on any thread. */
import type { Cast } from "../numerics/casts.js";
import { readNumbers } from "../tensor/decode.js";
import type { Values } from "../tensor/values.js";
import { roundedBlocks } from "./rounded.js";
import type { Span } from "./spans.js";

/** The weight of a value is the mean over `tensors`, which have its tensor's shape, at its place. */
export interface Weighting {
  tensors: Values[];
  /** Whether they are squared first, as gradients are and Adam's second moment is not. */
  squared: boolean;
}

export interface WeightedErrors {
  /** For each cast, Σ weight · (q − w)². Infinity if a finite value becomes Inf or NaN. */
  errors: number[];
  /** Σ weight, which is 0 for an all-zero gradient. */
  weightSum: number;
  /** Values that are NaN or Inf, and weights that are those or negative. Neither takes part in an error. */
  nonFiniteValues: number;
  invalidWeights: number;
}

/** `span` must come from `spansWithPeaks` for the same casts. */
export function weightedErrors(span: Span, casts: readonly Cast[], { tensors, squared }: Weighting): WeightedErrors {
  const result = { errors: casts.map(() => 0), weightSum: 0, nonFiniteValues: 0, invalidWeights: 0 };
  for (const { start, values, rounded } of roundedBlocks(span, casts)) {
    const weights = new Float64Array(values.length);
    for (const tensor of tensors) {
      const numbers = readNumbers(tensor, start, new Float64Array(values.length));
      for (let index = 0; index < values.length; index++) {
        weights[index] += (squared ? numbers[index] * numbers[index] : numbers[index]) / tensors.length;
      }
    }
    for (let index = 0; index < values.length; index++) {
      if (!(weights[index] >= 0 && weights[index] < Infinity)) {
        result.invalidWeights++;
        weights[index] = 0;
      }
      result.weightSum += weights[index];
      if (!Number.isFinite(values[index])) {
        result.nonFiniteValues++;
        continue;
      }
      for (let at = 0; at < casts.length; at++) {
        const error = rounded[at][index] - values[index];
        result.errors[at] += Number.isFinite(error) ? weights[index] * error * error : Infinity;
      }
    }
  }
  return result;
}
