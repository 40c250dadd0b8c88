/** Measures one tensor: cuts it into spans, has the threads work on them, and merges the results in order. */

import { addPiece } from "../bytes/crc.js";
import type { Cast } from "../numerics/casts.js";
import { PER_TENSOR } from "../numerics/formats.js";
import { isPerTensor, needsTensorPeak, type TilePeaks } from "../numerics/scaling.js";
import { longestBand, type Tiling } from "../numerics/tiling.js";
import { checkLimit, type Limit } from "../support/limits.js";
import { shapeText } from "../support/text.js";
import { countOf, inAnyOrder, storedBytes, type Values } from "../tensor/values.js";
import { type Figures, figuresOf } from "./figures.js";
import { firstOverflow } from "./first-overflow.js";
import type { Job } from "./job.js";
import { tilesOf, tilingFor } from "./peaks.js";
import { type Span, spanLength, spansOf } from "./spans.js";
import { emptyTally, merge, type Tally } from "./tally.js";
import { FIND_PEAKS, MEASURE_SPAN, measureSpan } from "./tasks.js";
import { awaitedLater, type Threads } from "./threads/threads.js";

/** When a row of tiles is longer than a span, all the tensor's peaks are held at once. */
const FAR_TILES: Limit = {
  most: 2 ** 22,
  of: "tiles in a tensor with rows this long",
  wayOut: "Use larger tiles, or :group-<n>.",
};

/** Finds the peak of every tile in a tensor. It resolves when the threads are ready for more, and the peaks may come later. */
async function submitForPeaks(
  values: Values,
  tiling: Tiling,
  threads: Threads,
): Promise<{ peaks: Float64Array | Promise<Float64Array> }> {
  const all = new Float64Array(tilesOf(tiling, 0, countOf(values)).after);
  const raise = ({ first, peaks }: TilePeaks): void => {
    for (let index = 0; index < peaks.length; index++) all[first + index] = Math.max(all[first + index], peaks[index]);
  };
  const pending: Promise<void>[] = [];
  for (const span of spansOf(values, [])) {
    const { result } = await threads.submit(FIND_PEAKS, { span, tiling }, [values], span.count);
    if (result instanceof Promise) pending.push(awaitedLater(result.then(raise)));
    else raise(result);
  }
  return { peaks: pending.length > 0 ? Promise.all(pending).then(() => all) : all };
}

export function submitForPeak(values: Values, threads: Threads): ReturnType<typeof submitForPeaks> {
  return submitForPeaks(inAnyOrder(values), tilingFor(values, PER_TENSOR), threads);
}

/** The tensor's spans in logical order, each with the peaks that its scales depend on and that it cannot see itself. */
export async function spansWithPeaks(
  values: Values,
  { casts }: Job,
  threads: Threads,
  knownPeak?: number,
): Promise<Span[]> {
  const spans = spansOf(values, casts);
  if (spans.length === 0) return spans;
  if (casts.some(needsTensorPeak)) {
    const peak = knownPeak ?? (await (await submitForPeak(values, threads)).peaks)[0];
    for (const span of spans) span.tensorPeak = peak;
  }
  for (const cast of casts) {
    const tiling = cast.scaling && !isPerTensor(cast) && tilingFor(values, cast.scaling);
    if (!tiling || longestBand(tiling) <= spanLength(values)) continue;
    checkLimit(`${cast.id} on shape ${shapeText(values.shape)}`, FAR_TILES, tilesOf(tiling, 0, countOf(values)).after);
    const peaks = await (await submitForPeaks(values, tiling, threads)).peaks;
    for (const span of spans) {
      const { first, after } = tilesOf(tiling, span.start, span.start + span.count);
      span.farPeaks = { ...span.farPeaks, [cast.id]: { first, peaks: peaks.subarray(first, after) } };
    }
  }
  return spans;
}

/**
 * Runs `submit` with the tensor's peak, if the casts need it. It does not wait for workers that are looking for the peak,
 * so that the others can go on to the next tensor.
 */
export async function submitWithPeak<Result>(
  values: Values,
  casts: readonly Cast[],
  threads: Threads,
  submit: (peak?: number) => Promise<{ result: Result | Promise<Result> }>,
): Promise<{ result: Result | Promise<Result> }> {
  if (!casts.some(needsTensorPeak) || countOf(values) === 0) return submit();
  const { peaks } = await submitForPeak(values, threads);
  if (!(peaks instanceof Promise)) return submit(peaks[0]);
  return { result: awaitedLater(peaks.then(async ([peak]) => (await submit(peak)).result)) };
}

/** `spans` are those of `values` or of its stored order, and `tallies` are theirs. */
function figuresOfSpans(values: Values, job: Job, spans: Span[], tallies: Tally[]): Figures {
  const { casts } = job;
  const tally = tallies.length === 1 ? tallies[0] : emptyTally(casts.length);
  if (tallies.length > 1) for (const part of tallies) merge(tally, part);
  const pieces = values.encoding ? undefined : values.source.crcPieces;
  for (const { crcPiece } of tallies) if (pieces && crcPiece) addPiece(pieces, crcPiece);
  const figures = figuresOf(tally, casts);
  casts.forEach((cast, index) => {
    if (tally.casts[index].overflow === 0) return;
    const isInOrder = spans[0].values === values;
    const searched = isInOrder
      ? spans.filter((_, at) => tallies[at].casts[index].overflow > 0)
      : spansOf(values, casts);
    figures.casts[cast.id].firstOverflow = firstOverflow(searched, cast, job.scale);
  });
  return figures;
}

/** Unless scales tie values to their neighbours, their order does not matter, and the stored one reads fastest. */
function inBestOrder(values: Values, { casts }: Job): Values {
  return casts.some(({ scaling }) => scaling) ? values : inAnyOrder(values);
}

/** For a tensor of one span that no worker would get. With many of those, promises cost more than the measuring. */
export function measureAtOnce(values: Values, job: Job): Figures {
  const spans = spansOf(inBestOrder(values, job), job.casts);
  const tallies = spans.map((span) => {
    if (job.casts.some(needsTensorPeak))
      span.tensorPeak = FIND_PEAKS.run({ span, tiling: tilingFor(values, PER_TENSOR) }).peaks[0];
    return measureSpan({ span, job });
  });
  return figuresOfSpans(values, job, spans, tallies);
}

/** Resolves when the threads are ready for the next tensor. The figures may come later. */
export function measureTensor(
  values: Values,
  job: Job,
  threads: Threads,
  onBytes: (bytes: number) => void,
): Promise<{ result: Figures | Promise<Figures> }> {
  return submitWithPeak(values, job.casts, threads, async (peak) => {
    const ordered = inBestOrder(values, job);
    const spans = await spansWithPeaks(ordered, job, threads, peak);
    const results: (Tally | Promise<Tally>)[] = [];
    for (const span of spans) {
      results.push((await threads.submit(MEASURE_SPAN, { span, job }, [ordered], span.count)).result);
      onBytes((span.count / countOf(values)) * storedBytes(values));
    }
    const finish = (tallies: Tally[]): Figures => figuresOfSpans(values, job, spans, tallies);
    const isPending = results.some((result) => result instanceof Promise);
    return { result: isPending ? Promise.all(results).then(finish) : finish(results as Tally[]) };
  });
}
