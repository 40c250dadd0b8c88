/** Measures one tensor: cuts it into spans, has the threads work on them, and merges the results in order. */
import { needsTensorPeak } from "../numerics/scaling.js";
import { inStorageOrder, type Values } from "../read/values.js";
import { type Figures, figuresOf } from "./figures.js";
import { firstOverflow } from "./first-overflow.js";
import type { Job } from "./job.js";
import { type Span, spanLength, spansOf } from "./pieces.js";
import type { Task } from "./span.js";
import { emptyTally, merge, type Tally } from "./tally.js";
import type { Threads } from "./threads.js";

async function submitAll<T>(
  tasks: Task[],
  threads: Threads,
  onSubmit?: (span: Span) => void,
): Promise<(T | Promise<T>)[]> {
  const results: (T | Promise<T>)[] = [];
  for (const task of tasks) {
    const { result } = await threads.submit(task);
    // A failure is raised when the results are awaited, which may be well after it happens.
    if (result instanceof Promise) result.catch(() => {});
    results.push(result as T | Promise<T>);
    onSubmit?.(task.span);
  }
  return results;
}

/** The tensor's spans in logical order, each with the peaks that its scales depend on and that it cannot see itself. */
export async function spansWithPeaks(values: Values, { casts }: Job, threads: Threads): Promise<Span[]> {
  const spans = spansOf(values, casts);
  const longRows = spans[0]?.rowLength > spanLength(values) && casts.some(({ scaling }) => scaling === "per-row");
  if (!longRows && !casts.some(needsTensorPeak)) return spans;
  const peaks = await Promise.all(
    await submitAll<number>(
      spans.map((span) => ({ span })),
      threads,
    ),
  );
  const rowOf = ({ start, rowLength }: Span): number => Math.floor(start / rowLength);
  const rowPeaks = new Map<number, number>();
  spans.forEach((span, index) => {
    rowPeaks.set(rowOf(span), Math.max(rowPeaks.get(rowOf(span)) ?? 0, peaks[index]));
  });
  const tensorPeak = peaks.reduce((peak, next) => Math.max(peak, next), 0);
  return spans.map((span) => ({ ...span, tensorPeak, rowPeak: longRows ? rowPeaks.get(rowOf(span)) : undefined }));
}

/** Resolves when the threads are ready for the next tensor. The figures may come later. */
export async function measureTensor(
  values: Values,
  job: Job,
  threads: Threads,
  onBytes: (bytes: number) => void,
): Promise<{ figures: Figures | Promise<Figures> }> {
  const { casts } = job;
  // Unless scales tie values to their neighbours, their order does not matter, and the stored one reads fastest.
  const ordered = casts.some(({ scaling }) => scaling) ? values : inStorageOrder(values);
  const spans = await spansWithPeaks(ordered, job, threads);
  const tasks = spans.map((span) => ({ span, job }));
  const results = await submitAll<Tally>(tasks, threads, ({ count }) => onBytes(count * values.dtype.bytes));

  function finish(tallies: Tally[]): Figures {
    const tally = tallies.length === 1 ? tallies[0] : emptyTally(casts.length);
    if (tallies.length > 1) for (const part of tallies) merge(tally, part);
    const figures = figuresOf(tally, casts);
    casts.forEach((cast, index) => {
      if (tally.casts[index].overflow === 0) return;
      const searched =
        ordered === values ? spans.filter((_, at) => tallies[at].casts[index].overflow > 0) : spansOf(values, casts);
      figures.casts[cast.id].firstOverflow = firstOverflow(searched, cast, job.scale);
    });
    return figures;
  }

  const pending = results.some((result) => result instanceof Promise);
  return { figures: pending ? Promise.all(results).then(finish) : finish(results as Tally[]) };
}
