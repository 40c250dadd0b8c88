/** A finished measurement, as a report states it. */

import { type Cast, clamps, errorLimit } from "../numerics/casts.js";
import { normRatio, rootMean } from "../numerics/square-sum.js";
import type { CastTally, Tally } from "./tally.js";

/** From best to worst. */
export const VERDICTS = ["exact", "fits", "degraded", "overflow"] as const;
export type Verdict = (typeof VERDICTS)[number];

export interface CastStats {
  verdict: Verdict;
  overflow: number;
  underflow: number;
  subnormal: number;
  error: { l2: number; l2IfFlushed: number; mean: number; max: number } | null;
  firstOverflow?: { index: number[]; value: number };
}

export interface Stats {
  count: number;
  nonzero: number;
  zeros: number;
  nan: number;
  inf: number;
  /** The index of the first of each, in one tensor. */
  firstNan?: number[];
  firstInf?: number[];
  minAbs: number | null;
  maxAbs: number;
  rms: number;
  histogram: Record<string, number>;
  casts: Record<string, CastStats>;
}

export function isWorse(verdict: Verdict, than: Verdict): boolean {
  return verdict !== than && VERDICTS.indexOf(verdict) > VERDICTS.indexOf(than);
}

export function fits(verdict: Verdict): boolean {
  return verdict === "fits" || verdict === "exact";
}

function errorsOf(result: CastTally, tally: Tally, { ftz }: Cast): NonNullable<CastStats["error"]> {
  const { underflow, subnormal, relativeMax: max } = result;
  const { nonzero, energy } = tally;
  if (nonzero === 0) return { l2: 0, l2IfFlushed: 0, mean: 0, max };
  if (underflow + (ftz ? subnormal : 0) === nonzero) return { l2: 1, l2IfFlushed: 1, mean: 1, max };
  // Each bound holds exactly, so applying it only takes away the rounding of a sum.
  const l2 = Math.min(normRatio(result.error, energy), max);
  const mean = Math.min(result.relativeSum / nonzero, max);
  let l2IfFlushed = l2;
  if (underflow + subnormal === nonzero) l2IfFlushed = 1;
  else if (subnormal > 0 && !ftz) l2IfFlushed = Math.min(normRatio(result.flushedError, energy), 1);
  return { l2, l2IfFlushed, mean, max };
}

export function verdictFor(error: CastStats["error"], cast: Cast): Verdict {
  if (!error) return "overflow";
  if (error.max === 0) return "exact";
  // In this order, an error that is not a number cannot pass.
  return error.l2 <= errorLimit(cast) ? "fits" : "degraded";
}

function castStats(result: CastTally, tally: Tally, cast: Cast): CastStats {
  const { overflow, underflow, subnormal } = result;
  if (overflow > 0 && !clamps(cast)) return { verdict: "overflow", overflow, underflow, subnormal, error: null };
  const error = errorsOf(result, tally, cast);
  return { verdict: verdictFor(error, cast), overflow, underflow, subnormal, error };
}

/** Below float64's lowest. */
const LOWEST_OCTAVE = -1100;
/** Making the same few keys anew for each of 140,000 tensors would take a sixth of their scan. */
const octaveKeys: string[] = new Array(-2 * LOWEST_OCTAVE);

export function histogramOf({ octaves, lowestOctave }: Tally): Stats["histogram"] {
  const histogram: Stats["histogram"] = {};
  for (let index = 0; index < octaves.length; index++) {
    if (octaves[index] === 0) continue;
    const place = lowestOctave + index - LOWEST_OCTAVE;
    octaveKeys[place] ??= String(lowestOctave + index);
    histogram[octaveKeys[place]] = octaves[index];
  }
  return histogram;
}

export function statsOf(tally: Tally, casts: readonly Cast[], histogram = histogramOf(tally)): Stats {
  const { count, nonzero, nan, inf, maxAbs } = tally;
  const results: Record<string, CastStats> = {};
  for (let index = 0; index < casts.length; index++) {
    results[casts[index].id] = castStats(tally.casts[index], tally, casts[index]);
  }
  const finite = count - nan - inf;
  const minAbs = nonzero > 0 ? tally.minAbs : null;
  const rms = Math.min(rootMean(tally.energy, finite), maxAbs);
  return { count, nonzero, zeros: finite - nonzero, nan, inf, minAbs, maxAbs, rms, histogram, casts: results };
}
