/** The one running account of a measurement. Blocks, spans, tensors and saved reports all merge through it. */
import { addSum, emptySum, type SquareSum } from "../numerics/square-sum.js";

export interface CastTally {
  overflow: number;
  underflow: number;
  subnormal: number;
  /** The errors treat an overflow as clamped. Whether it really is decides only the verdict. */
  error: SquareSum;
  flushedError: SquareSum;
  relativeSum: number;
  relativeMax: number;
}

export interface Tally {
  count: number;
  nonzero: number;
  nan: number;
  inf: number;
  minAbs: number;
  maxAbs: number;
  energy: SquareSum;
  /** Key e counts 2^(e-1) < |x| <= 2^e. */
  histogram: Map<number, number>;
  casts: CastTally[];
}

export function emptyTally(castCount: number): Tally {
  const casts: CastTally[] = [];
  while (casts.length < castCount) {
    casts.push({
      overflow: 0,
      underflow: 0,
      subnormal: 0,
      error: emptySum(),
      flushedError: emptySum(),
      relativeSum: 0,
      relativeMax: 0,
    });
  }
  return {
    count: 0,
    nonzero: 0,
    nan: 0,
    inf: 0,
    minAbs: Infinity,
    maxAbs: 0,
    energy: emptySum(),
    histogram: new Map(),
    casts,
  };
}

export function addToOctave({ histogram }: Tally, octave: number, count: number): void {
  histogram.set(octave, (histogram.get(octave) ?? 0) + count);
}

export function widenRange(tally: Tally, minAbs: number, maxAbs: number): void {
  if (minAbs < tally.minAbs) tally.minAbs = minAbs;
  if (maxAbs > tally.maxAbs) tally.maxAbs = maxAbs;
}

/** Sums depend on their order, so callers merge in an order that threads cannot change. */
export function merge(total: Tally, part: Tally): void {
  total.count += part.count;
  total.nonzero += part.nonzero;
  total.nan += part.nan;
  total.inf += part.inf;
  widenRange(total, part.minAbs, part.maxAbs);
  addSum(total.energy, part.energy);
  for (const [octave, count] of part.histogram) addToOctave(total, octave, count);
  part.casts.forEach((from, index) => {
    const into = total.casts[index];
    into.overflow += from.overflow;
    into.underflow += from.underflow;
    into.subnormal += from.subnormal;
    addSum(into.error, from.error);
    addSum(into.flushedError, from.flushedError);
    into.relativeSum += from.relativeSum;
    into.relativeMax = Math.max(into.relativeMax, from.relativeMax);
  });
}
