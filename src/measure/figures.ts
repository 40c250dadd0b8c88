/** A finished measurement, as a report states it, and the way back to a tally for pooling. */

import { type Cast, clamps, unitRoundoff } from "../numerics/casts.js";
import { addSquares, normRatio, rootMean } from "../numerics/square-sum.js";
import { addToOctave, type CastTally, emptyTally, type Tally, widenRange } from "./tally.js";

/** From best to worst. */
export const VERDICTS = ["exact", "fits", "degraded", "overflow"] as const;
export type Verdict = (typeof VERDICTS)[number];

export interface CastFigures {
  verdict: Verdict;
  overflow: number;
  underflow: number;
  subnormal: number;
  error: { l2: number; l2IfFlushed: number; mean: number; max: number } | null;
  firstOverflow?: { index: number[]; value: number };
}

export interface Figures {
  count: number;
  nonzero: number;
  zeros: number;
  nan: number;
  inf: number;
  minAbs: number | null;
  maxAbs: number;
  rms: number;
  histogram: Record<string, number>;
  casts: Record<string, CastFigures>;
}

export function isWorse(verdict: Verdict, than: Verdict): boolean {
  return VERDICTS.indexOf(verdict) > VERDICTS.indexOf(than);
}

export function fits(verdict: Verdict): boolean {
  return !isWorse(verdict, "fits");
}

function castFigures(result: CastTally, tally: Tally, cast: Cast): CastFigures {
  const { overflow, underflow, subnormal, relativeMax: max } = result;
  if (overflow > 0 && !clamps(cast)) return { verdict: "overflow", overflow, underflow, subnormal, error: null };
  // Each bound holds exactly, so applying it only takes away the rounding of a sum.
  const allLost = (lost: number): boolean => lost > 0 && lost === tally.nonzero;
  const l2IfFlushed = allLost(underflow + subnormal) ? 1 : Math.min(normRatio(result.flushedError, tally.energy), 1);
  const lost = underflow + (cast.ftz ? subnormal : 0);
  const l2 = allLost(lost) ? 1 : Math.min(normRatio(result.error, tally.energy), max);
  const mean = allLost(lost) ? 1 : max === 0 ? 0 : Math.min(result.relativeSum / tally.nonzero, max);
  const verdict = max === 0 ? "exact" : l2 <= unitRoundoff(cast) ? "fits" : "degraded";
  const error = { l2, l2IfFlushed: subnormal === 0 || cast.ftz ? l2 : l2IfFlushed, mean, max };
  return { verdict, overflow, underflow, subnormal, error };
}

/** Below float64's lowest. */
const LOWEST_OCTAVE = -1100;
/** Making the same few keys anew for each of 140,000 tensors would take a sixth of their scan. */
const octaveKeys: string[] = new Array(-2 * LOWEST_OCTAVE);

export function histogramOf({ octaves, lowestOctave }: Tally): Figures["histogram"] {
  const histogram: Figures["histogram"] = {};
  for (let index = 0; index < octaves.length; index++) {
    if (octaves[index] === 0) continue;
    const place = lowestOctave + index - LOWEST_OCTAVE;
    octaveKeys[place] ??= String(lowestOctave + index);
    histogram[octaveKeys[place]] = octaves[index];
  }
  return histogram;
}

export function figuresOf(tally: Tally, casts: readonly Cast[]): Figures {
  const { count, nonzero, nan, inf, maxAbs } = tally;
  const histogram = histogramOf(tally);
  const results: Record<string, CastFigures> = {};
  casts.forEach((cast, index) => {
    results[cast.id] = castFigures(tally.casts[index], tally, cast);
  });
  const finite = count - nan - inf;
  const minAbs = nonzero > 0 ? tally.minAbs : null;
  const rms = Math.min(rootMean(tally.energy, finite), maxAbs);
  return { count, nonzero, zeros: finite - nonzero, nan, inf, minAbs, maxAbs, rms, histogram, casts: results };
}

/** Parsing a key takes longer than looking it up. */
const octavesByKey = new Map<string, number>();

/** Adds a reported histogram, moved up by `shift` octaves. */
export function addHistogram(tally: Tally, histogram: Figures["histogram"], shift = 0): void {
  for (const key in histogram) {
    let octave = octavesByKey.get(key);
    if (octave === undefined) {
      octave = Number(key);
      octavesByKey.set(key, octave);
    }
    addToOctave(tally, octave + shift, histogram[key]);
  }
}

/** Adds all of a tensor's figures but its histogram. */
function addFigures(tally: Tally, figures: Figures, casts: readonly Cast[]): void {
  const { nonzero, rms } = figures;
  const finite = nonzero + figures.zeros;
  tally.count += figures.count;
  tally.nonzero += nonzero;
  tally.nan += figures.nan;
  tally.inf += figures.inf;
  widenRange(tally, figures.minAbs ?? Infinity, figures.maxAbs);
  addSquares(tally.energy, rms, finite);
  for (let index = 0; index < casts.length; index++) {
    const { overflow, underflow, subnormal, error } = figures.casts[casts[index].id];
    const result = tally.casts[index];
    result.overflow += overflow;
    result.underflow += underflow;
    result.subnormal += subnormal;
    if (!error) continue;
    addSquares(result.error, rms * error.l2, finite);
    addSquares(result.flushedError, rms * error.l2IfFlushed, finite);
    result.relativeSum += error.mean * nonzero;
    result.relativeMax = Math.max(result.relativeMax, error.max);
  }
}

export function worstVerdict(tensors: readonly Figures[], castId: string): Verdict {
  return tensors
    .map(({ casts }) => casts[castId].verdict)
    .reduce((worst, verdict) => (isWorse(verdict, worst) ? verdict : worst), "exact");
}

/** Like `pool`, but with an empty histogram, which saves most of the time. */
export function poolCasts(tensors: readonly Figures[], casts: readonly Cast[]): Figures {
  const tally = emptyTally(casts.length);
  for (const tensor of tensors) addFigures(tally, tensor, casts);
  const total = figuresOf(tally, casts);
  // One tensor's figures would otherwise come back a last digit off.
  const [only] = tensors.length === 1 ? tensors : [];
  for (const { id } of casts) {
    total.casts[id].verdict = worstVerdict(tensors, id);
    if (only) total.casts[id].error = only.casts[id].error;
  }
  return only ? { ...total, rms: only.rms } : total;
}

/** The figures of several tensors together. Each verdict is the worst tensor's. */
export function pool(tensors: readonly Figures[], casts: readonly Cast[]): Figures {
  const tally = emptyTally(0);
  for (const { histogram } of tensors) addHistogram(tally, histogram);
  return { ...poolCasts(tensors, casts), histogram: histogramOf(tally) };
}
