/** The one running account of a measurement. Blocks, spans, tensors and saved reports all merge through it. */
import type { CrcPiece } from "../bytes/source.js";
import type { Cast } from "../numerics/casts.js";
import { addSum, emptySum, type SquareSum } from "../numerics/square-sum.js";

/** What to find out about every tensor. Plain data, so that it crosses threads. */
export interface Job {
  casts: Cast[];
  /** The loss scale: every value is multiplied by it before a cast, and divided by it after. */
  scale: number;
}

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
  /** The count of each octave from `lowestOctave` up. Octave e is 2^(e-1) < |x| <= 2^e. */
  octaves: number[];
  lowestOctave: number;
  casts: CastTally[];
  /** Of the bytes that a span read from a zip. */
  crcPiece?: CrcPiece;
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
    octaves: [],
    lowestOctave: 0,
    casts,
  };
}

export function addToOctave(tally: Tally, octave: number, count: number): void {
  const { octaves } = tally;
  if (octaves.length === 0) tally.lowestOctave = octave;
  for (; tally.lowestOctave > octave; tally.lowestOctave--) octaves.unshift(0);
  const index = octave - tally.lowestOctave;
  while (octaves.length <= index) octaves.push(0);
  octaves[index] += count;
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
  for (let index = 0; index < part.octaves.length; index++)
    addToOctave(total, part.lowestOctave + index, part.octaves[index]);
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
