/** Runs one cast over the block that the kernel has prepared, in the fastest loop that the block's range allows. */

import type { Cast } from "../../numerics/casts.js";
import { powerOfTwo } from "../../numerics/powers.js";
import { type Edge, edgesOf } from "../../numerics/rounder.js";
import { addSquares } from "../../numerics/square-sum.js";
import type { CastTally } from "../tally.js";
import type { Lanes } from "./kernel.js";

export interface Prepared {
  lanes: Lanes;
  results: Float64Array;
  bytes: number;
  nonzero: number;
  /** The block's range, times the loss scale. */
  smallest: number;
  largest: number;
  /** A lane holds a stored magnitude times this. */
  factor: number;
  /** A lane holds a loss-scaled magnitude times this power of two, so the format's range must move by as much. */
  shift: number;
}

export interface CastPlan {
  cast: Cast;
  edges: ReturnType<typeof edgesOf>;
  /** Whether float32 lanes can round to it. */
  single: boolean;
}

/**
 * Sums in float32 are good to 3e-5, and an error must stay that far from the unit roundoff for the verdict
 * to be sure. Up to this many fraction bits it does.
 */
const MOST_SINGLE_FRACTION_BITS = 12;
/** Float32 lanes hold magnitudes well inside this range, so a limit beyond it may as well be at it. */
const SINGLE_LIMITS = { low: 2 ** -60, high: 2 ** 80 };

export function planCast(cast: Cast, scaleIsPowerOfTwo: boolean): CastPlan {
  const single = scaleIsPowerOfTwo && !cast.scaling && cast.format.fractionBits <= MOST_SINGLE_FRACTION_BITS;
  return { cast, edges: edgesOf(cast), single };
}

function inLanes(limit: number, { lanes, shift }: Prepared): number {
  return lanes.laneBytes === 8 ? limit : Math.min(Math.max(limit * shift, SINGLE_LIMITS.low), SINGLE_LIMITS.high);
}

function edgeInLanes({ at, above }: Edge, block: Prepared): number {
  return above ? -inLanes(at, block) : inLanes(at, block);
}

export function castBlock({ cast, edges }: CastPlan, block: Prepared, result: CastTally): void {
  const { lanes, results, bytes, nonzero } = block;
  const { format, ftz } = cast;
  const towardZero = cast.rounding === "toward-zero";
  const scaled = cast.scaling !== null;
  const inRange = !scaled && block.largest <= format.max;
  let lost = 0;
  if (inRange && block.smallest >= format.minNormal) lanes.castNormal(bytes, format.fractionBits, towardZero);
  else {
    const minNormal = inLanes(powerOfTwo(format.minExponent), block);
    const nonzeroEdge = edgeInLanes(edges.nonzero, block);
    const normalEdge = edgeInLanes(edges.normal, block);
    if (inRange && !towardZero && !ftz) lanes.castSmall(bytes, format.fractionBits, minNormal, nonzeroEdge, normalEdge);
    else {
      const overflowEdge = edgeInLanes(edges.overflow, block);
      const largest = inLanes(format.max, block);
      lanes.castAny(
        bytes,
        format.fractionBits,
        minNormal,
        nonzeroEdge,
        normalEdge,
        overflowEdge,
        largest,
        towardZero,
        ftz,
        scaled,
      );
      result.overflow += results[6];
    }
    result.underflow += nonzero - results[4];
    result.subnormal += results[4] - results[5];
    lost = nonzero - results[ftz ? 5 : 4];
  }
  addSquares(result.error, Math.sqrt(results[0]) / block.factor, 1);
  addSquares(result.flushedError, Math.sqrt(results[1]) / block.factor, 1);
  result.relativeSum += results[2];
  // A value times its reciprocal is only nearly 1.
  result.relativeMax = Math.max(result.relativeMax, lost > 0 ? 1 : Math.min(results[3], 1));
}
