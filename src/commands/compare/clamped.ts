/** A converter to FP16 clamps what is out of range. That keeps what a mask or an epsilon does, and harms all else. */

import { mayBeEpsilon } from "../../model/constants.js";
import { countOf, readNumbers, type Values } from "../../tensor/values.js";
import type { TensorPair } from "./twins.js";

const CHUNK = 2 ** 16;
/** BERT's own mask is −10,000, which is also where onnxconverter-common clamps. BF16 makes 9,984 of it. */
export const LEAST_MASK = 9984;
/** A positive value stands for infinity only from here on: a smaller one may be a real factor. */
const LEAST_BOUND = 1e30;
/** Converters raise a tiny value to 1e-7 or less, which FP16 rounds to this. */
const MOST_RAISED = 2 ** -23;

interface Change {
  from: number;
  to: number;
}

/** A constant that was out of the other type's range, and still does its work. */
export type Clamped = Change & { kind: "mask" | "epsilon" };

/** Undefined unless one value became another everywhere, and the rest are zeros that stayed so. */
function onlyChange(reference: Values, other: Values): Change | undefined {
  const count = countOf(reference);
  let change: Change | undefined;
  for (let start = 0; start < count; start += CHUNK) {
    const length = Math.min(CHUNK, count - start);
    const [before, after] = [reference, other].map((values) => readNumbers(values, start, new Float64Array(length)));
    for (let index = 0; index < length; index++) {
      if (before[index] === 0 && after[index] === 0) continue;
      change ??= { from: before[index], to: after[index] };
      if (before[index] !== change.from || after[index] !== change.to) return undefined;
    }
  }
  return change;
}

function isMask({ from, to }: Change): boolean {
  if (from < 0) return from < to && to <= -LEAST_MASK;
  return from >= LEAST_BOUND && to < from && to >= LEAST_MASK;
}

export function clampedConstant({ reference: { file, name, values }, other }: TensorPair): Clamped | undefined {
  const change = other.values.dtype.bytes < values.dtype.bytes && onlyChange(values, other.values);
  if (!change) return undefined;
  if (isMask(change)) return { kind: "mask", ...change };
  const isRaised = change.from > 0 && change.from < change.to && change.to <= MOST_RAISED;
  return isRaised && mayBeEpsilon({ file, name, count: countOf(values) }) ? { kind: "epsilon", ...change } : undefined;
}
