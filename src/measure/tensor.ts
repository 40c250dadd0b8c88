/** Measures one tensor: cuts it into spans, has the threads work on them, and merges the results in order. */

import { isPerRow, needsTensorPeak } from "../numerics/scaling.js";
import { countOf, inAnyOrder, storedBytes, type Values } from "../tensor/values.js";
import { type Figures, figuresOf } from "./figures.js";
import { firstOverflow } from "./first-overflow.js";
import type { Job } from "./job.js";
import { type Span, spanLength, spansOf } from "./spans.js";
import { emptyTally, merge, type Tally } from "./tally.js";
import { FIND_PEAK, MEASURE_SPAN } from "./tasks.js";
import type { Threads } from "./threads/threads.js";

/** The tensor's spans in logical order, each with the peaks that its scales depend on and that it cannot see itself. */
export async function spansWithPeaks(values: Values, { casts }: Job, threads: Threads): Promise<Span[]> {
  const spans = spansOf(values, casts);
  const longRows = spans[0]?.rowLength > spanLength(values) && casts.some(isPerRow);
  if (!longRows && !casts.some(needsTensorPeak)) return spans;
  const finding: (number | Promise<number>)[] = [];
  for (const span of spans) finding.push((await threads.submit(FIND_PEAK, span, [values], span.count)).result);
  const peaks = await Promise.all(finding);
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
  const ordered = casts.some(({ scaling }) => scaling) ? values : inAnyOrder(values);
  const spans = await spansWithPeaks(ordered, job, threads);
  const results: (Tally | Promise<Tally>)[] = [];
  for (const span of spans) {
    results.push((await threads.submit(MEASURE_SPAN, { span, job }, [ordered], span.count)).result);
    onBytes((span.count / countOf(values)) * storedBytes(values));
  }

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
