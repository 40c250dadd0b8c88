/** The figures of several tensors together, from what a report states of each. */

import type { Cast } from "../numerics/casts.js";
import { addSquares } from "../numerics/square-sum.js";
import { histogramOf, isWorse, type Stats, statsOf, type Verdict } from "./stats.js";
import { addToOctave, emptyTally, type Tally, widenRange } from "./tally.js";

/** Parsing a key takes longer than looking it up. */
const octavesByKey = new Map<string, number>();

/** Adds a reported histogram, moved up by `shift` octaves. */
export function addHistogram(tally: Tally, histogram: Stats["histogram"], shift = 0): void {
  for (const key in histogram) {
    let octave = octavesByKey.get(key);
    if (octave === undefined) {
      octave = Number(key);
      octavesByKey.set(key, octave);
    }
    addToOctave(tally, octave + shift, histogram[key]);
  }
}

/** Adds all of a tensor's figures but its histogram, and lowers `verdicts` to its own. */
function addStats(tally: Tally, stats: Stats, casts: readonly Cast[], verdicts: Verdict[]): void {
  const { nonzero, rms } = stats;
  const finite = nonzero + stats.zeros;
  tally.count += stats.count;
  tally.nonzero += nonzero;
  tally.nan += stats.nan;
  tally.inf += stats.inf;
  widenRange(tally, stats.minAbs ?? Infinity, stats.maxAbs);
  addSquares(tally.energy, rms, finite);
  for (let index = 0; index < casts.length; index++) {
    const { verdict, overflow, underflow, subnormal, error } = stats.casts[casts[index].id];
    if (isWorse(verdict, verdicts[index])) verdicts[index] = verdict;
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

export function worstVerdict(tensors: readonly Stats[], castId: string): Verdict {
  let worst: Verdict = "exact";
  for (const { casts } of tensors) if (isWorse(casts[castId].verdict, worst)) worst = casts[castId].verdict;
  return worst;
}

/** Like `pool`, but with an empty histogram, which saves most of the time. */
export function poolCasts(tensors: readonly Stats[], casts: readonly Cast[]): Stats {
  const tally = emptyTally(casts.length);
  const verdicts = casts.map((): Verdict => "exact");
  for (const tensor of tensors) addStats(tally, tensor, casts, verdicts);
  const total = statsOf(tally, casts);
  // One tensor's figures would otherwise come back a last digit off.
  const [only] = tensors.length === 1 ? tensors : [];
  for (const [index, { id }] of casts.entries()) {
    total.casts[id].verdict = verdicts[index];
    if (only) total.casts[id].error = only.casts[id].error;
  }
  return only ? { ...total, rms: only.rms } : total;
}

/** Each verdict is the worst tensor's. */
export function pool(tensors: readonly Stats[], casts: readonly Cast[]): Stats {
  const tally = emptyTally(0);
  for (const { histogram } of tensors) addHistogram(tally, histogram);
  return { ...poolCasts(tensors, casts), histogram: histogramOf(tally) };
}
