/** Runs one cast over the block that the kernel has prepared, in the fastest loop that the block's range allows. */

import type { Cast } from "../../numerics/casts.js";
import { isPowerOfTwo, powerOfTwo } from "../../numerics/powers.js";
import { type Edge, edgesOf } from "../../numerics/rounder.js";
import { addSquares } from "../../numerics/square-sum.js";
import { oncePer } from "../../support/collections.js";
import type { CastTally, Job } from "../tally.js";
import { type Lanes, loadKernel } from "./kernel.js";

export interface Prepared {
  lanes: Lanes;
  results: Float64Array;
  bytes: number;
  nonzero: number;
  /** The sum of the squares of the lanes. */
  squares: number;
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

/** A scale that is rounded to float32 moves each result by 2^-23. That is 6e-5 of an error of this size. */
const LEAST_SCALED_ERROR = 2 ** -9;

function suitsSingles({ format, scaling, rounding, ftz }: Cast): boolean {
  if (!scaling) return format.fractionBits <= MOST_SINGLE_FRACTION_BITS;
  // Truncating and flushing jump at an edge, so their errors need the exact quotient too.
  return format.storageBits <= 8 && format.exponentBits <= 5 && rounding !== "toward-zero" && !ftz;
}

export const plansFor = oncePer((job: Job): CastPlan[] =>
  job.casts.map((cast) => ({ cast, edges: edgesOf(cast), single: isPowerOfTwo(job.scale) && suitsSingles(cast) })),
);

function inLanes(limit: number, { lanes, shift }: Prepared): number {
  return lanes.laneBytes === 8 ? limit : Math.min(Math.max(limit * shift, SINGLE_LIMITS.low), SINGLE_LIMITS.high);
}

/** The kernel takes a negative edge for one that is itself past the edge. */
export function signed({ at, above }: Edge): number {
  return above ? -at : at;
}

function edgeInLanes({ at, above }: Edge, block: Prepared): number {
  return above ? -inLanes(at, block) : inLanes(at, block);
}

/** `lost` is how many values became zero. Their error is 1, and a value times its reciprocal is only nearly that. */
export function raiseRelativeMax(result: CastTally, lost: number, largest: number): void {
  result.relativeMax = Math.max(result.relativeMax, lost > 0 ? 1 : Math.min(largest, 1));
}

function addErrors({ results, factor }: Prepared, lost: number, result: CastTally): void {
  addSquares(result.error, Math.sqrt(results[0]) / factor, 1);
  addSquares(result.flushedError, Math.sqrt(results[1]) / factor, 1);
  result.relativeSum += results[2];
  raiseRelativeMax(result, lost, results[3]);
}

function addCountsAndErrors(block: Prepared, ftz: boolean, result: CastTally): void {
  const { results, nonzero } = block;
  result.underflow += nonzero - results[4];
  result.subnormal += results[4] - results[5];
  addErrors(block, nonzero - results[ftz ? 5 : 4], result);
}

/** A scaled cast must be in float64 lanes here, with its scales spread. */
export function castBlock({ cast, edges }: CastPlan, block: Prepared, result: CastTally): void {
  const { lanes, results, bytes } = block;
  const { format, ftz } = cast;
  const towardZero = cast.rounding === "toward-zero";
  const scaled = cast.scaling !== null;
  const inRange = !scaled && block.largest <= format.max;
  if (inRange && block.smallest >= format.minNormal) {
    lanes.castNormal(bytes, format.fractionBits, towardZero);
    addErrors(block, 0, result);
    return;
  }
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
  addCountsAndErrors(block, ftz, result);
}

/** A scaled cast in float32 lanes. It counts nothing, and gives false, if its errors are too small to trust there. */
export function castRuns({ cast, edges }: CastPlan, runs: number, block: Prepared, result: CastTally): boolean {
  const { format, scaling } = cast;
  const { results } = block;
  loadKernel().castRuns(
    runs,
    block.shift,
    format.fractionBits,
    powerOfTwo(format.minExponent),
    signed(edges.nonzero),
    signed(edges.normal),
    signed(edges.overflow),
    format.max,
  );
  const isSlight =
    results[0] < block.squares * LEAST_SCALED_ERROR ** 2 || results[2] < block.nonzero * LEAST_SCALED_ERROR;
  if (isSlight && scaling?.rule === "amax") return false;
  result.overflow += results[6];
  addCountsAndErrors(block, false, result);
  return true;
}
