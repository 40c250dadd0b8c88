/** The passes that find a tensor's amaxes before its spans are worked on, where a span cannot see them itself. */

import type { Cast } from "../numerics/casts.js";
import { PER_TENSOR, type Scaling } from "../numerics/formats.js";
import { isPerTensor, needsTensorAmax, type TileAmaxes } from "../numerics/scaling.js";
import { longestBand, type Tiling, tileCount } from "../numerics/tiling.js";
import { checkLimit, type Limit } from "../support/limits.js";
import { shapeText } from "../support/text.js";
import { countOf, inAnyOrder, type Values } from "../tensor/values.js";
import { findAmaxes, tilesOf, tilingFor } from "./amax.js";
import { readerOf, type Span, spanLength, spansOf } from "./spans.js";
import { defineTask } from "./threads/task.js";
import { awaitedLater, type Submitted, submitEach, type Threads } from "./threads/threads.js";

export const FIND_AMAXES = defineTask("amaxes", ({ span, tiling }: { span: Span; tiling: Tiling }) =>
  findAmaxes(readerOf(span), span.values.dtype, tiling, span.start, span.start + span.count),
);

/** When a row of tiles is longer than a span, all the tensor's amaxes are held at once. */
const FAR_TILES: Limit = {
  most: 2 ** 22,
  of: "tiles in a tensor with rows this long",
  hint: "Use larger tiles, or :group-<n>.",
};

/** Finds the amax of every tile, over tensors that have the same tiles. */
async function submitForAmaxes(
  tensors: Values[],
  scaling: Scaling,
  threads: Threads,
): Promise<Submitted<Float64Array>> {
  const all = new Float64Array(tileCount(tilingFor(tensors[0], scaling), countOf(tensors[0])));
  const raise = ({ first, amaxes }: TileAmaxes): void => {
    for (let index = 0; index < amaxes.length; index++)
      all[first + index] = Math.max(all[first + index], amaxes[index]);
  };
  const pending: Promise<void>[] = [];
  for (const span of tensors.flatMap((values) => spansOf(values, []))) {
    const tiling = tilingFor(span.values, scaling);
    const { result } = await threads.submit(FIND_AMAXES, { span, tiling }, [span.values], span.count);
    if (result instanceof Promise) pending.push(awaitedLater(result.then(raise)));
    else raise(result);
  }
  return { result: pending.length > 0 ? Promise.all(pending).then(() => all) : all };
}

/** Finds the one amax of all these tensors. */
export function submitForAmax(tensors: Values[], threads: Threads): Promise<Submitted<Float64Array>> {
  return submitForAmaxes(tensors.map(inAnyOrder), PER_TENSOR, threads);
}

/** The tensor's spans in logical order, each with the amaxes that its scales depend on and that it cannot see itself. */
export async function spansWithAmaxes(
  values: Values,
  casts: readonly Cast[],
  threads: Threads,
  knownAmax?: number,
): Promise<Span[]> {
  const spans = spansOf(values, casts);
  if (spans.length === 0) return spans;
  if (casts.some(needsTensorAmax)) {
    const amax = knownAmax ?? (await (await submitForAmax([values], threads)).result)[0];
    for (const span of spans) span.tensorAmax = amax;
  }
  for (const cast of casts) {
    if (!cast.scaling || isPerTensor(cast)) continue;
    const tiling = tilingFor(values, cast.scaling);
    if (longestBand(tiling) <= spanLength(values)) continue;
    checkLimit(`${cast.id} on shape ${shapeText(values.shape)}`, FAR_TILES, tileCount(tiling, countOf(values)));
    const amaxes = await (await submitForAmaxes([values], cast.scaling, threads)).result;
    for (const span of spans) {
      const { first, after } = tilesOf(tiling, span.start, span.start + span.count);
      span.farAmaxes = { ...span.farAmaxes, [cast.id]: { first, amaxes: amaxes.subarray(first, after) } };
    }
  }
  return spans;
}

/**
 * Has `submit` share out a tensor's spans, and gives their results in order. It resolves when the threads are ready for
 * the next tensor, and does not wait for those that are looking for this one's amax.
 */
export async function submitSpans<Result>(
  values: Values,
  casts: readonly Cast[],
  threads: Threads,
  submit: (span: Span) => Promise<Submitted<Result>>,
  findAmax = () => submitForAmax([values], threads),
): Promise<{ result: Promise<Result[]> }> {
  const submitAll = async (amax?: number): Promise<{ result: Promise<Result[]> }> =>
    submitEach(await spansWithAmaxes(values, casts, threads, amax), submit);
  if (!casts.some(needsTensorAmax) || countOf(values) === 0) return submitAll();
  const { result: amaxes } = await findAmax();
  if (!(amaxes instanceof Promise)) return submitAll(amaxes[0]);
  return { result: threads.follow(amaxes.then(async ([amax]) => (await submitAll(amax)).result)) };
}
