/** One wrong scale is lost in a large tensor's L2 error, so each stretch of its values is also judged alone. */

import { floorLog2, powerOfTwo } from "../../numerics/powers.js";
import type { Grain } from "../../tensor/encoding.js";

const SHORTEST = 16;
const LONGEST = 256;
/** Rounding to nearest is never off by more than √3 times its noise, and truncation by √12. */
export const STRETCH_FACTOR = 4;
/** A quantiser that divides in BF16 rounds near ties the wrong way. This share of the expected error allows for that. */
const NEAR_TIES = 0.25;

export interface Stretch {
  start: number;
  count: number;
  /** Each is a root mean square. */
  error: number;
  expected: number;
}

/** As near as may be to the values that share a scale. */
export function stretchLength(grain: Grain | undefined): number {
  return powerOfTwo(floorLog2(Math.min(Math.max(grain?.columns ?? LONGEST, SHORTEST), LONGEST)));
}

/** The sum of squares of error that a right stretch stays within, from those of its expected error and of its values. */
export function mostError(expected: number, squares: number, grain: Grain | undefined): number {
  const ofRounding = STRETCH_FACTOR * STRETCH_FACTOR * expected;
  // At 2 or 3 bits that is more than zeros would have.
  return grain ? Math.min(ofRounding, squares + NEAR_TIES * expected) : ofRounding;
}

/**
 * The largest squared error of a value that shrank. A quantiser may clamp an outlier on purpose, as OCP's MX rule and
 * llama.cpp's importance matrix do, while a wrong scale moves every value.
 */
export function clampedError(reference: Float64Array, other: Float64Array): number {
  let largest = 0;
  for (let index = 0; index < reference.length; index++) {
    const kept = other[index] / reference[index];
    if (kept > 0 && kept < 1) largest = Math.max(largest, Math.abs(reference[index] - other[index]));
  }
  return largest * largest;
}
