/** Work on tensors of one shape side by side, such as a weight before and after a step. */

import type { Values } from "../tensor/values.js";
import type { Span } from "./spans.js";
import type { Task } from "./threads/task.js";
import type { Threads } from "./threads/threads.js";

/** The same range of each tensor. */
export interface PairSpan<Settings> {
  span: Span;
  others: Values[];
  settings: Settings;
}

/**
 * Gives `task` each span of `values`, with the `others` beside it. It resolves when the threads are ready for the next
 * pair. The results, in the spans' order, may come later.
 */
export async function submitPair<Settings, Result>(
  task: Task<PairSpan<Settings>, Result>,
  { spans, others, settings }: { spans: Span[]; others: Values[]; settings: Settings },
  threads: Threads,
  onValues: (count: number) => void,
): Promise<{ results: Promise<Result[]> }> {
  const submitted: (Result | Promise<Result>)[] = [];
  for (const span of spans) {
    const { result } = await threads.submit(task, { span, others, settings }, [span.values, ...others], span.count);
    submitted.push(result);
    onValues(span.count);
  }
  const results = Promise.all(submitted);
  results.catch(() => {});
  return { results };
}
