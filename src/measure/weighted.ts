/** Each cast's squared errors over a span, weighted value by value. It runs on any thread. */

import { type Cast, clamps } from "../numerics/casts.js";
import { overflows } from "../numerics/rounder.js";
import { isStrided, readValues, type Values } from "../tensor/values.js";
import { dropNonFinite, floatsOf, lanesOf, largestOf } from "./simd/floats.js";
import { loadKernel, READ_BYTES } from "./simd/kernel.js";
import { roundBlock } from "./simd/runs.js";
import { beginSpan } from "./simd/sums.js";
import { blocksOf, type Span } from "./spans.js";

const STRIDED_READ_BYTES = 2 ** 22;

/** The weight of a value is the mean over `tensors`, which have its tensor's shape, at its place. */
interface Weighting {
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

/** Reads a span of a tensor in pieces as large as its blocks ask for, with few system calls. */
function blockReader(values: Values, span: Span): (start: number, count: number) => Uint8Array {
  const { bytes } = values.dtype;
  // Each read of a transposed tensor visits every column, so few and large ones are much the faster.
  const buffer = new Uint8Array(Math.min(span.count * bytes, isStrided(values) ? STRIDED_READ_BYTES : READ_BYTES));
  let heldStart = 0;
  let heldEnd = 0;
  return (start, count) => {
    if (start + count > heldEnd) {
      heldStart = start;
      heldEnd = Math.min(start + buffer.length / bytes, span.start + span.count);
      readValues(values, start, buffer.subarray(0, (heldEnd - start) * bytes));
    }
    return buffer.subarray((start - heldStart) * bytes, (start - heldStart + count) * bytes);
  };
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

/** `span` must come from `spansWithAmaxes` for the same casts. */
export function weightedErrors(span: Span, casts: readonly Cast[], { tensors, squared }: Weighting): WeightedErrors {
  const result = { errors: casts.map(() => 0), weightSum: 0, nonFiniteValues: 0, invalidWeights: 0 };
  const { dtype } = span.values;
  const readers = tensors.map((tensor) => blockReader(tensor, span));
  beginSpan(casts, span.tensorAmax);
  for (const block of blocksOf(span, casts, loadKernel().stored)) {
    const count = block.stored.length / dtype.bytes;
    readers.forEach((read, index) => {
      const numbers = floatsOf(read(block.start, count), tensors[index].dtype);
      lanesOf(numbers).addWeights(numbers.byteOffset, count, 1 / tensors.length, squared, index === 0);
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
