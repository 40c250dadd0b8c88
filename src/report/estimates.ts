/** What a cast does to a tensor of which only the range and the histogram are known. */

import { addHistogram } from "../measure/pooling.js";
import type { CastStats, Stats } from "../measure/stats.js";
import { emptyTally, type Tally } from "../measure/tally.js";
import { type Cast, clamps, unitRoundoff } from "../numerics/casts.js";
import { ceilLog2, powerOfTwo } from "../numerics/powers.js";
import { edgesOf, overflows } from "../numerics/rounder.js";
import { oncePer, sumOf } from "../support/collections.js";

type Octaves = Pick<Tally, "octaves" | "lowestOctave">;

export interface Summary extends Pick<Stats, "nonzero" | "zeros" | "maxAbs" | "rms" | "histogram"> {
  /** In place of the histogram, where that has not been written yet. */
  tally?: Octaves;
}

/** A typical value of the octave (1/2, 1]. */
const OCTAVE_MIDDLE = 0.72;
/** The mean square of values spread over (1/2, 1]. */
const OCTAVE_MEAN_SQUARE = 0.54;

/** The keys of the histogram, from the lowest. */
export function octavesOf({ histogram }: Summary): number[] {
  return Object.keys(histogram)
    .map(Number)
    .sort((left, right) => left - right);
}

/** Reading a histogram's keys takes longer than all that is done with them, so it is done once. */
function countsOf({ tally, histogram }: Summary): Octaves {
  if (tally) return tally;
  const counts = emptyTally(0);
  addHistogram(counts, histogram);
  return counts;
}

function errorOf(tensor: Summary, { octaves, lowestOctave }: Octaves, cast: Cast, k: number, ftz = cast.ftz): number {
  const { minExponent, fractionBits } = cast.format;
  const towardZero = cast.rounding === "toward-zero";
  const lastSubnormal = minExponent - k;
  const lastLost = ftz ? lastSubnormal : lastSubnormal - fractionBits - (towardZero ? 0 : 1);
  // Everything is in units of the top octave, so that no square overflows.
  const top = ceilLog2(tensor.maxAbs);
  let normalSquares = 0;
  let subnormalSquares = 0;
  let lostSquares = 0;
  let subnormals = 0;
  let square = powerOfTwo(2 * (lowestOctave + octaves.length - 1 - top));
  for (let index = octaves.length - 1; index >= 0; index--) {
    const octave = lowestOctave + index;
    const squares = octaves[index] * square;
    square *= 0.25;
    if (octave > lastSubnormal) normalSquares += squares;
    else if (octave <= lastLost) lostSquares += squares;
    else {
      subnormalSquares += squares;
      subnormals += octaves[index];
    }
  }
  const subnormalSteps = subnormals > 0 ? subnormals * powerOfTwo(2 * (lastSubnormal - fractionBits - top)) : 0;
  const steps = normalSquares * powerOfTwo(-2 * (fractionBits + 1)) + subnormalSteps;
  const error = steps / (towardZero ? 3 : 12) + OCTAVE_MEAN_SQUARE * lostSquares;
  const leastEnergy = (normalSquares + subnormalSquares + lostSquares) / 4;
  const energy = (tensor.rms / powerOfTwo(top - 1) / 2) ** 2 * (tensor.nonzero + tensor.zeros);
  return error === 0 ? 0 : Math.min(Math.sqrt(error / Math.max(energy, leastEnergy)), 1);
}

/** The L2 error to expect of the tensor times 2^k, if each value lies anywhere within its step. Overflow is not counted. */
export function estimatedError(tensor: Summary, cast: Cast, k: number): number {
  return tensor.nonzero === 0 ? 0 : errorOf(tensor, countsOf(tensor), cast, k);
}

/** The last octave that a cast turns to zero, to subnormals, and to finite values. */
const lastOctavesOf = oncePer((cast: Cast) => {
  const { nonzero, normal, overflow } = edgesOf(cast);
  return {
    lost: Math.round(Math.log2(nonzero.at)),
    subnormal: ceilLog2(normal.at),
    finite: Math.round(Math.log2(overflow.at)),
  };
});

/** The figures with their counts, and as yet no error. */
function countedAt({ octaves, lowestOctave }: Octaves, amax: number, cast: Cast, k: number): CastStats {
  const last = lastOctavesOf(cast);
  const stats: CastStats = { verdict: "overflow", overflow: 0, underflow: 0, subnormal: 0, error: null };
  const lowest = lowestOctave + k;
  for (let index = 0; index < octaves.length && lowest + index <= last.subnormal; index++) {
    if (lowest + index <= last.lost) stats.underflow += octaves[index];
    else stats.subnormal += octaves[index];
  }
  if (!overflows(amax, cast)) return stats;
  // The edge of overflow lies inside an octave, but the largest value is known exactly.
  const beyond = octaves.slice(Math.max(last.finite + 1 - lowest, 0));
  stats.overflow = Math.max(
    sumOf(beyond, (count) => count),
    1,
  );
  return stats;
}

function relativeErrors(
  { octaves, lowestOctave }: Octaves,
  nonzero: number,
  cast: Cast,
  k: number,
): { mean: number; max: number } {
  const roundoff = unitRoundoff(cast);
  const meanOf = (bound: number): number => (bound > 1 ? 1 : bound / 2 / (2 * OCTAVE_MIDDLE));
  const octavesBelowNormal = cast.format.minExponent - k - (lowestOctave - 1);
  let normal = nonzero;
  let sum = 0;
  let max = roundoff;
  for (let index = 0; index < Math.min(octaves.length, octavesBelowNormal); index++) {
    if (octaves[index] === 0) continue;
    const bound = cast.ftz ? Infinity : roundoff * powerOfTwo(octavesBelowNormal - index);
    normal -= octaves[index];
    sum += octaves[index] * meanOf(bound);
    max = Math.max(max, bound);
  }
  return { mean: (sum + normal * meanOf(roundoff)) / nonzero, max: Math.min(max, 1) };
}

/** The share of the tensor's norm that clamping takes away. */
function clampingError(tensor: Summary, { octaves, lowestOctave }: Octaves, { format }: Cast, scale: number): number {
  const ceiling = format.max / scale;
  let squares = (1 - ceiling / tensor.maxAbs) ** 2;
  for (const [index, count] of octaves.entries()) {
    const excess = Math.min(OCTAVE_MIDDLE * powerOfTwo(lowestOctave + index), tensor.maxAbs) - ceiling;
    if (count > 0 && excess > 0) squares += (count - 1) * (excess / tensor.maxAbs) ** 2;
  }
  return Math.sqrt(squares / (tensor.nonzero + tensor.zeros)) * (tensor.maxAbs / tensor.rms);
}

/**
 * For an unscaled cast. Whether it overflows is exact, and so is the count of underflows at a power of two.
 * No value is taken to lie on the format's grid: a run in that format would compute other values.
 */
export function estimatedStats(tensor: Summary, cast: Cast, scale: number): CastStats {
  const counts = countsOf(tensor);
  const k = Math.round(Math.log2(scale));
  const stats = countedAt(counts, tensor.maxAbs * scale, cast, k);
  if (tensor.nonzero === 0) return { ...stats, verdict: "exact", error: { l2: 0, l2IfFlushed: 0, mean: 0, max: 0 } };
  if (stats.overflow > 0 && !clamps(cast)) return stats;
  const clamped = stats.overflow > 0 ? clampingError(tensor, counts, cast, scale) : 0;
  const l2 = withClamping(errorOf(tensor, counts, cast, k), clamped);
  const l2IfFlushed = stats.subnormal > 0 ? withClamping(errorOf(tensor, counts, cast, k, true), clamped) : l2;
  const { mean, max } = relativeErrors(counts, tensor.nonzero, cast, k);
  stats.verdict = l2 <= unitRoundoff(cast) ? "fits" : "degraded";
  stats.error = { l2, l2IfFlushed, mean, max: Math.max(max, l2) };
  return stats;
}

function withClamping(rounding: number, clamping: number): number {
  return clamping === 0 ? rounding : Math.min(Math.hypot(rounding, clamping), 1);
}
