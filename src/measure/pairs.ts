/** Work on tensors of one shape side by side, such as a weight before and after a step. */

import type { Cast } from "../numerics/casts.js";
import { sumOf } from "../support/collections.js";
import { countOf, hasCodes, readValues, type Values } from "../tensor/values.js";
import { submitSpans } from "./amax-passes.js";
import type { Span } from "./spans.js";
import type { Task } from "./threads/task.js";
import { submitEach, withThreads } from "./threads/threads.js";

/** Plain data. All of it goes to the task, with each span of `values`. */
export interface Pair {
  values: Values;
  others: Values[];
  /** Those that the task applies to `values`, so that its spans come with the amaxes that their scales need. */
  casts: Cast[];
}

export type PairSpan<Work extends Pair> = Work & { span: Span };

export interface Running {
  threads?: number;
  onProgress?(done: number, total: number): void;
}

/** Gives `task` each span of each pair. A pair's results are in its spans' order, whichever threads they came from. */
export function runOnPairs<Work extends Pair, Result>(
  task: Task<PairSpan<Work>, Result>,
  pairs: readonly Work[],
  running: Running,
): Promise<Result[][]> {
  const total = sumOf(pairs, ({ values }) => countOf(values));
  let done = 0;
  return withThreads(running.threads, async (threads) => {
    threads.expect(
      sumOf(pairs, ({ values, others }) => countOf(values) * sumOf([values, ...others], ({ dtype }) => dtype.bytes)),
    );
    if (pairs.some(({ others }) => others.some(hasCodes))) threads.expectPairedCodes();
    const { result } = await submitEach(pairs, (pair) =>
      submitSpans(pair.values, pair.casts, threads, (span) => {
        done += span.count;
        running.onProgress?.(done, total);
        return threads.submit(task, { ...pair, span }, [pair.values, ...pair.others], span.count);
      }),
    );
    return result;
  });
}

/** Reads a tensor into `buffer` from the front to `end`, in few reads however small the blocks that are asked for. */
export class ReadAhead {
  private heldStart = 0;
  private heldEnd = 0;

  /** `read` fills its bytes from a position, as `readValues` does. */
  constructor(
    readonly values: Values,
    private readonly end: number,
    private readonly buffer: Uint8Array,
    private readonly read = readValues,
  ) {}

  /** Where `count` stored numbers from `start` on lie in the memory that the buffer is part of. */
  locate(start: number, count: number): number {
    const { values, buffer } = this;
    const { bytes } = values.dtype;
    if (start + count > this.heldEnd) {
      this.heldStart = start;
      this.heldEnd = Math.min(start + buffer.length / bytes, this.end);
      this.read(values, start, buffer.subarray(0, (this.heldEnd - start) * bytes));
    }
    return buffer.byteOffset + (start - this.heldStart) * bytes;
  }

  /** Those numbers themselves, until the next call. */
  stored(start: number, count: number): Uint8Array {
    return new Uint8Array(this.buffer.buffer, this.locate(start, count), count * this.values.dtype.bytes);
  }

  /** How many numbers from `start` on have been read. */
  heldFrom(start: number): number {
    return this.heldEnd - start;
  }
}
