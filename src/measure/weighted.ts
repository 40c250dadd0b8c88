/** Each cast's squared errors over a span, weighted value by value. It runs on any thread. */

import { clamps } from "../numerics/casts.js";
import { overflows } from "../numerics/rounder.js";
import { isStrided } from "../tensor/values.js";
import { type Pair, type PairSpan, ReadAhead } from "./pairs.js";
import { dropNonFinite, floatsOf, lanesOf, largestOf } from "./simd/floats.js";
import { loadKernel } from "./simd/kernel.js";
import { roundBlock } from "./simd/runs.js";
import { beginSpan } from "./simd/sums.js";
import { blocksOf } from "./spans.js";
import { defineTask } from "./threads/task.js";

/** Each read of a transposed tensor visits every column, so few and large ones are much the faster. */
const GATHER_BYTES = 2 ** 22;
/** Each span has buffers of its own, which wait a while to be collected. */
const WEIGHTS_BYTES = 2 ** 18;

/** The weight of a value is the mean over `others` at its place. */
interface Weighting extends Pair {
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

/** Sums the kernel's weights, with zeros in the place of those that are no weights. */
function sumWeights(count: number, result: WeightedErrors): void {
  const kernel = loadKernel();
  const { weights } = kernel;
  let sum = kernel.sumWeights(count);
  if (!Number.isFinite(sum)) {
    for (let index = 0; index < count; index++) {
      if (weights[index] >= 0 && weights[index] < Infinity) continue;
      result.invalidWeights++;
      weights[index] = 0;
    }
    sum = kernel.sumWeights(count);
  }
  result.weightSum += sum;
}

function weightedErrors({ span, casts, others, squared }: PairSpan<Weighting>): WeightedErrors {
  const result = { errors: casts.map(() => 0), weightSum: 0, nonFiniteValues: 0, invalidWeights: 0 };
  const { dtype } = span.values;
  const readers = others.map((values) => {
    const bytes = Math.min(span.count * values.dtype.bytes, isStrided(values) ? GATHER_BYTES : WEIGHTS_BYTES);
    return new ReadAhead(values, span.start + span.count, new Uint8Array(bytes));
  });
  beginSpan(casts, span.tensorAmax);
  for (const block of blocksOf(span, casts, loadKernel().stored)) {
    const count = block.stored.length / dtype.bytes;
    readers.forEach((reader, index) => {
      const numbers = floatsOf(reader.stored(block.start, count), reader.values.dtype);
      lanesOf(numbers).addWeights(numbers.byteOffset, count, 1 / others.length, squared, index === 0);
    });
    sumWeights(count, result);

    const floats = floatsOf(block.stored, dtype);
    let largest = largestOf(floats);
    if (!Number.isFinite(largest)) {
      const { nan, inf } = dropNonFinite(floats);
      result.nonFiniteValues += nan + inf;
      largest = largestOf(floats);
    }
    casts.forEach((cast, index) => {
      if (!clamps(cast) && overflows(largest, cast)) result.errors[index] = Infinity;
      roundBlock(floats, cast, index, block);
      result.errors[index] += lanesOf(floats).weighErrors(floats.byteOffset, count);
    });
  }
  return result;
}

export const WEIGH_ERRORS = defineTask("weighted-errors", weightedErrors);
