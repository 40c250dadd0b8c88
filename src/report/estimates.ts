/** What a cast does to a tensor of which only the range and the histogram are known. */
import type { CastStats, Stats } from "../measure/stats.js";
import { type Cast, clamps, unitRoundoff } from "../numerics/casts.js";
import { ceilLog2, powerOfTwo } from "../numerics/powers.js";
import { edgesOf, overflows } from "../numerics/rounder.js";

export type Summary = Pick<Stats, "nonzero" | "zeros" | "maxAbs" | "rms" | "histogram">;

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

/** The L2 error to expect of the tensor times 2^k, if each value lies anywhere within its step. Overflow is not counted. */
export function estimatedError(tensor: Summary, cast: Cast, k: number): number {
  if (tensor.nonzero === 0) return 0;
  const { minExponent, fractionBits } = cast.format;
  const towardZero = cast.rounding === "toward-zero";
  // Everything is in units of the top octave, so that no square overflows.
  const top = ceilLog2(tensor.maxAbs);
  let error = 0;
  let leastEnergy = 0;
  for (const key in tensor.histogram) {
    const octave = Number(key);
    const count = tensor.histogram[key];
    const square = powerOfTwo(2 * (octave - top));
    const log2Step = Math.max(octave - 1, minExponent - k) - fractionBits;
    const lost = cast.ftz ? octave <= minExponent - k : octave <= log2Step - (towardZero ? 0 : 1);
    error += count * (lost ? OCTAVE_MEAN_SQUARE * square : powerOfTwo(2 * (log2Step - top)) / (towardZero ? 3 : 12));
    leastEnergy += (count * square) / 4;
  }
  const energy = (tensor.rms / powerOfTwo(top - 1) / 2) ** 2 * (tensor.nonzero + tensor.zeros);
  return error === 0 ? 0 : Math.min(Math.sqrt(error / Math.max(energy, leastEnergy)), 1);
}

function countsAt(
  { histogram, maxAbs }: Summary,
  cast: Cast,
  scale: number,
): Pick<CastStats, "overflow" | "underflow" | "subnormal"> {
  const k = Math.round(Math.log2(scale));
  const { nonzero, normal, overflow: past } = edgesOf(cast);
  const lastLost = Math.round(Math.log2(nonzero.at)) - k;
  const lastSubnormal = ceilLog2(normal.at) - k;
  const lastFinite = Math.round(Math.log2(past.at)) - k;
  const counts = { overflow: 0, underflow: 0, subnormal: 0 };
  for (const key in histogram) {
    const octave = Number(key);
    if (octave <= lastLost) counts.underflow += histogram[key];
    else if (octave <= lastSubnormal) counts.subnormal += histogram[key];
    else if (octave > lastFinite) counts.overflow += histogram[key];
  }
  // The edge of overflow lies inside an octave, but the largest value is known exactly.
  counts.overflow = overflows(maxAbs * scale, cast) ? Math.max(counts.overflow, 1) : 0;
  return counts;
}

function relativeErrors({ histogram, nonzero }: Summary, cast: Cast, k: number): { mean: number; max: number } {
  const { minExponent } = cast.format;
  let sum = 0;
  let max = 0;
  for (const key in histogram) {
    const octavesBelowNormal = Math.max(minExponent - k - (Number(key) - 1), 0);
    const bound = cast.ftz && octavesBelowNormal > 0 ? Infinity : unitRoundoff(cast) * powerOfTwo(octavesBelowNormal);
    sum += histogram[key] * (bound > 1 ? 1 : bound / 2 / (2 * OCTAVE_MIDDLE));
    max = Math.max(max, Math.min(bound, 1));
  }
  return { mean: sum / nonzero, max };
}

/** The share of the tensor's norm that clamping takes away. */
function clampingError(tensor: Summary, { format }: Cast, scale: number): number {
  const ceiling = format.max / scale;
  let squares = (1 - ceiling / tensor.maxAbs) ** 2;
  for (const key in tensor.histogram) {
    const excess = Math.min(OCTAVE_MIDDLE * powerOfTwo(Number(key)), tensor.maxAbs) - ceiling;
    if (excess > 0) squares += (tensor.histogram[key] - 1) * (excess / tensor.maxAbs) ** 2;
  }
  return Math.sqrt(squares / (tensor.nonzero + tensor.zeros)) * (tensor.maxAbs / tensor.rms);
}

/**
 * For an unscaled cast. Whether it overflows is exact, and so is the count of underflows at a power of two.
 * No value is taken to lie on the format's grid: a run in that format would compute other values.
 */
export function estimatedStats(tensor: Summary, cast: Cast, scale: number): CastStats {
  const counts = countsAt(tensor, cast, scale);
  if (tensor.nonzero === 0) return { verdict: "exact", ...counts, error: { l2: 0, l2IfFlushed: 0, mean: 0, max: 0 } };
  if (counts.overflow > 0 && !clamps(cast)) return { verdict: "overflow", ...counts, error: null };
  const k = Math.round(Math.log2(scale));
  const clamped = counts.overflow > 0 ? clampingError(tensor, cast, scale) : 0;
  const errorOf = (behaviour: Cast): number => Math.min(Math.hypot(estimatedError(tensor, behaviour, k), clamped), 1);
  const l2 = errorOf(cast);
  const { mean, max } = relativeErrors(tensor, cast, k);
  const l2IfFlushed = counts.subnormal > 0 ? errorOf({ ...cast, ftz: true }) : l2;
  const error = { l2, l2IfFlushed, mean, max: Math.max(max, l2) };
  return { verdict: l2 <= unitRoundoff(cast) ? "fits" : "degraded", ...counts, error };
}
