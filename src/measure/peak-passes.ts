/** The passes that find a tensor's peaks before its spans are worked on, where a span cannot see them itself. */

import type { Cast } from "../numerics/casts.js";
import { PER_TENSOR } from "../numerics/formats.js";
import { isPerTensor, needsTensorPeak, type TilePeaks } from "../numerics/scaling.js";
import { longestBand, type Tiling } from "../numerics/tiling.js";
import { checkLimit, type Limit } from "../support/limits.js";
import { shapeText } from "../support/text.js";
import { countOf, inAnyOrder, type Values } from "../tensor/values.js";
import { findPeaks, tilesOf, tilingFor } from "./peaks.js";
import { readerOf, type Span, spanLength, spansOf } from "./spans.js";
import { defineTask } from "./threads/task.js";
import { awaitedLater, type Threads } from "./threads/threads.js";

export const FIND_PEAKS = defineTask("peaks", ({ span, tiling }: { span: Span; tiling: Tiling }) =>
  findPeaks(readerOf(span), span.values.dtype, tiling, span.start, span.start + span.count),
);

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
  casts: readonly Cast[],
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
