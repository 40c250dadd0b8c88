/** Counts the updates that vanish when weights are kept in a format. */

import { blockLoader, loadPairKernel, PAIR_BLOCK } from "../measure/paired/kernel.js";
import { type PairSpan, type Running, runOnPairs } from "../measure/pairs.js";
import { spansOf } from "../measure/spans.js";
import { defineTask } from "../measure/threads/task.js";
import { type Cast, ROUNDINGS } from "../numerics/casts.js";
import { sumOf } from "../support/collections.js";
import type { Values } from "../tensor/values.js";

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

export interface UpdateCounts {
  updates: number;
  nonFinite: number;
  /** For each cast. An update that overflows is not also lost. */
  casts: { lost: number; overflow: number }[];
}

function countLost({ span, others, settings }: PairSpan<{ casts: Cast[]; step?: MomentStep }>): UpdateCounts {
  const { casts, step } = settings;
  const { passes, results, slots } = loadPairKernel();
  const end = span.start + span.count;
  const loaders = [span.values, ...others].map((values, index) => blockLoader(slots[index], values, end));
  const counts: UpdateCounts = { updates: 0, nonFinite: 0, casts: casts.map(() => ({ lost: 0, overflow: 0 })) };
  for (let start = span.start; start < end; start += PAIR_BLOCK) {
    const count = Math.min(PAIR_BLOCK, end - start);
    for (const load of loaders) load(start, count);
    if (step) passes.adamSteps(count, step.rate, step.rootFactor, step.eps);
    // With an eps of 0, the step of the padding is 0 / 0.
    slots[1].block[count] = 0;
    passes.prepareUpdates(count, !step);
    const updates = results[0];
    const reach = results[2];
    counts.updates += updates;
    counts.nonFinite += results[1];
    if (updates === 0) continue;
    for (let index = 0; index < casts.length; index++) {
      const { format, rounding, ftz } = casts[index];
      const { fractionBits, minNormal, max } = format;
      // Rounding a weight up at most doubles it.
      const isPlain = rounding === "nearest-even" && !ftz && 2 * reach <= max;
      if (isPlain) passes.countApplied(count, fractionBits, minNormal);
      else passes.countAppliedAny(count, fractionBits, minNormal, max, ROUNDINGS.indexOf(rounding), ftz);
      const overflow = isPlain ? 0 : results[1];
      counts.casts[index].lost += updates - results[0] - overflow;
      counts.casts[index].overflow += overflow;
    }
  }
  return counts;
}

export const COUNT_LOST = defineTask("lost-updates", countLost);

/** The counts of each weight, in their order. */
export async function countUpdates(
  sources: readonly UpdateSource[],
  casts: Cast[],
  running: Running,
): Promise<UpdateCounts[]> {
  const pairs = sources.map(({ values, others, step }) => ({ values, others, settings: { casts, step } }));
  const bySpan = await runOnPairs(COUNT_LOST, pairs, ({ values }) => spansOf(values, []), running);
  return bySpan.map((parts) => ({
    updates: sumOf(parts, ({ updates }) => updates),
    nonFinite: sumOf(parts, ({ nonFinite }) => nonFinite),
    casts: casts.map((_, index) => ({
      lost: sumOf(parts, (part) => part.casts[index].lost),
      overflow: sumOf(parts, (part) => part.casts[index].overflow),
    })),
  }));
}
