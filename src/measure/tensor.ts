/** Measures one tensor: cuts it into spans, has the threads work on them, and merges the results in order. */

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
import { FIND_PEAKS, MEASURE_SPAN } from "./tasks.js";
import type { Threads } from "./threads/threads.js";

/** When a row of tiles is longer than a span, all the tensor's peaks are held at once. */
const FAR_TILES: Limit = {
  most: 2 ** 22,
  of: "tiles in a tensor with rows this long",
  wayOut: "Use larger tiles, or :group-<n>.",
};

/** The peak of every tile in a tensor. */
async function allPeaks(values: Values, tiling: Tiling, threads: Threads): Promise<Float64Array> {
  const all = new Float64Array(tilesOf(tiling, 0, countOf(values)).after);
  const raise = ({ first, peaks }: TilePeaks): void => {
    for (let index = 0; index < peaks.length; index++) all[first + index] = Math.max(all[first + index], peaks[index]);
  };
  const pending: Promise<void>[] = [];
  for (const span of spansOf(values, [])) {
    const { result } = await threads.submit(FIND_PEAKS, { span, tiling }, [values], span.count);
    const raised = Promise.resolve(result).then(raise);
    raised.catch(() => {});
    pending.push(raised);
  }
  await Promise.all(pending);
  return all;
}

/** The tensor's spans in logical order, each with the peaks that its scales depend on and that it cannot see itself. */
export async function spansWithPeaks(values: Values, { casts }: Job, threads: Threads): Promise<Span[]> {
  const spans = spansOf(values, casts);
  if (spans.length === 0) return spans;
  if (casts.some(needsTensorPeak)) {
    const [peak] = await allPeaks(inAnyOrder(values), tilingFor(values, PER_TENSOR), threads);
    for (const span of spans) span.tensorPeak = peak;
  }
  for (const cast of casts) {
    const tiling = cast.scaling && !isPerTensor(cast) && tilingFor(values, cast.scaling);
    if (!tiling || longestBand(tiling) <= spanLength(values)) continue;
    checkLimit(`${cast.id} on shape ${shapeText(values.shape)}`, FAR_TILES, tilesOf(tiling, 0, countOf(values)).after);
    const peaks = await allPeaks(values, tiling, threads);
    for (const span of spans) {
      const { first, after } = tilesOf(tiling, span.start, span.start + span.count);
      span.farPeaks = { ...span.farPeaks, [cast.id]: { first, peaks: peaks.subarray(first, after) } };
    }
  }
  return spans;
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
