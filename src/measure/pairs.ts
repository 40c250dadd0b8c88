/** Work on tensors of one shape side by side, such as a weight before and after a step. */

import type { Cast } from "../numerics/casts.js";
import { sumOf } from "../support/collections.js";
import { countOf, hasCodes, type Values } from "../tensor/values.js";
import { submitSpans } from "./amax-passes.js";
import type { Span } from "./spans.js";
import type { Task } from "./threads/task.js";
import { withThreads } from "./threads/threads.js";

/** The same range of each tensor. */
export interface PairSpan<Settings> {
  span: Span;
  others: Values[];
  settings: Settings;
}

interface Pair<Settings> {
  values: Values;
  others: Values[];
  settings: Settings;
  /** Those that the task applies to `values`, so that its spans come with the amaxes that their scales need. */
  casts?: Cast[];
}

export interface Running {
  threads?: number;
  onProgress?(done: number, total: number): void;
}

/** Gives `task` each span of each pair. A pair's results are in its spans' order, whichever threads they came from. */
export function runOnPairs<Settings, Result>(
  task: Task<PairSpan<Settings>, Result>,
  pairs: readonly Pair<Settings>[],
  running: Running,
): Promise<Result[][]> {
  const total = sumOf(pairs, ({ values }) => countOf(values));
  let done = 0;
  return withThreads(running.threads, async (threads) => {
    threads.expect(
      sumOf(pairs, ({ values, others }) => countOf(values) * sumOf([values, ...others], ({ dtype }) => dtype.bytes)),
    );
    if (pairs.some(({ others }) => others.some(hasCodes))) threads.expectPairedCodes();
    const submitted: Promise<Result[]>[] = [];
    for (const { values, others, settings, casts = [] } of pairs) {
      const { results } = await submitSpans(values, casts, threads, (span) => {
        done += span.count;
        running.onProgress?.(done, total);
        return threads.submit(task, { span, others, settings }, [values, ...others], span.count);
      });
      submitted.push(results);
    }
    return Promise.all(submitted);
  });
}
