/** Counts the updates that vanish when weights are kept in a format. */

import { BlockReader, loadPairKernel, PAIR_BLOCK } from "../../measure/paired/kernel.js";
import { type Pair, type PairSpan, type Running, runOnPairs } from "../../measure/pairs.js";
import { defineTask } from "../../measure/threads/task.js";
import { type Cast, ROUNDINGS } from "../../numerics/casts.js";
import type { Values } from "../../tensor/values.js";

/** An update from the two moments m and v: −rate · m / (rootFactor · √v + eps). */
export interface MomentStep {
  rate: number;
  rootFactor: number;
  eps: number;
}

/** Where a weight's updates come from: `others` is the later weight, or with a `step` the two moments. */
export interface UpdateSource {
  values: Values;
  others: Values[];
  step?: MomentStep;
}

type Counting = PairSpan<Pair & UpdateSource>;

export interface UpdateCounts {
  updates: number;
  nonFinite: number;
  /** For each cast. An update that overflows is not also lost. */
  casts: { lost: number; overflow: number }[];
}

/**
 * The largest weight or update with which rounding to nearest-even is all that a cast does. Rounding a weight up at most
 * doubles it, and then the update is added.
 */
function mostPlainAmax({ format, rounding, ftz }: Cast): number {
  return rounding === "nearest-even" && !ftz ? format.max / 4 : -1;
}

/** Counts the whole blocks of two float32 tensors that have been read, up to one that needs float64. Gives their values. */
function countInSingles([before, after]: BlockReader[], start: number, casts: Cast[], counts: UpdateCounts): number {
  const { passes, results, formats } = loadPairKernel();
  const beforeAt = before.locate(start, PAIR_BLOCK);
  const afterAt = after.locate(start, PAIR_BLOCK);
  const blocks = Math.floor(Math.min(before.heldFrom(start), after.heldFrom(start)) / PAIR_BLOCK);
  let mostAmax = Infinity;
  casts.forEach((cast, index) => {
    formats.set([cast.format.fractionBits, cast.format.minNormal, 0], 3 * index);
    mostAmax = Math.min(mostAmax, mostPlainAmax(cast));
  });
  const counted = passes.countSingleBlocks(beforeAt, afterAt, blocks, casts.length, mostAmax);
  counts.updates += results[0];
  counts.casts.forEach((own, index) => {
    own.lost += formats[3 * index + 2];
  });
  return counted * PAIR_BLOCK;
}

/** Counts the blocks that have been widened. */
function countInDoubles(count: number, { casts, step }: Counting, counts: UpdateCounts): void {
  const { passes, results, slots } = loadPairKernel();
  if (step) passes.adamSteps(count, step.rate, step.rootFactor, step.eps);
  // With an eps of 0, the step of the padding is 0 / 0.
  slots[1].block[count] = 0;
  passes.prepareUpdates(count, !step);
  const updates = results[0];
  const amax = results[1];
  counts.updates += updates;
  counts.nonFinite += results[2];
  casts.forEach((cast, index) => {
    const { fractionBits, minNormal, max } = cast.format;
    const own = counts.casts[index];
    if (amax <= mostPlainAmax(cast)) {
      own.lost += updates - passes.countApplied(count, fractionBits, minNormal);
      return;
    }
    passes.countAppliedAny(count, fractionBits, minNormal, max, ROUNDINGS.indexOf(cast.rounding), cast.ftz);
    own.lost += updates - results[0] - results[1];
    own.overflow += results[1];
  });
}

function countLost(counting: Counting): UpdateCounts {
  const { span, others, casts, step } = counting;
  const { slots } = loadPairKernel();
  const end = span.start + span.count;
  const readers = [span.values, ...others].map((values, index) => new BlockReader(slots[index], values, end));
  const triesSingles =
    !step && readers.every(({ isSingle }) => isSingle) && casts.every((cast) => mostPlainAmax(cast) > 0);
  const counts: UpdateCounts = { updates: 0, nonFinite: 0, casts: casts.map(() => ({ lost: 0, overflow: 0 })) };
  for (let start = span.start; start < end; ) {
    let count = triesSingles && end - start >= PAIR_BLOCK ? countInSingles(readers, start, casts, counts) : 0;
    if (count === 0) {
      count = Math.min(PAIR_BLOCK, end - start);
      for (const reader of readers) reader.widen(start, count);
      countInDoubles(count, counting, counts);
    }
    start += count;
  }
  return counts;
}

export const COUNT_LOST = defineTask("lost-updates", countLost);

/** For each weight, the counts of its spans. */
export function countUpdates(sources: UpdateSource[], casts: Cast[], running: Running): Promise<UpdateCounts[][]> {
  const pairs = sources.map(({ values, others, step }) => ({ values, others, casts, step }));
  return runOnPairs(COUNT_LOST, pairs, running);
}
