/**
 * A tensor's way to its figures, from top to bottom: it is cut into spans, each span is tallied on some thread by the
 * fastest path that suits it, and the tallies merge in order.
 */

import { addPiece, summing } from "../bytes/crc.js";
import { slice } from "../bytes/source.js";
import { PER_TENSOR } from "../numerics/formats.js";
import { needsTensorAmax } from "../numerics/scaling.js";
import { countOf, inAnyOrder, storedBytes, type Values } from "../tensor/values.js";
import { tilingFor } from "./amax.js";
import { FIND_AMAXES, submitSpans } from "./amax-passes.js";
import { firstNonFinite, firstOverflow } from "./first-overflow.js";
import { measureScalar } from "./scalar.js";
import { measureBlocks } from "./simd/blocks.js";
import { countPatterns, hasFewScales, isUniform, measureGroups, measurePatterns } from "./simd/patterns.js";
import { beginSpan, takeSums } from "./simd/sums.js";
import { blocksOf, type Span, spansOf } from "./spans.js";
import { type Stats, statsOf } from "./stats.js";
import { emptyTally, type Job, merge, type Tally } from "./tally.js";
import { defineTask } from "./threads/task.js";
import type { Threads } from "./threads/threads.js";

/** Below this many values the kernel saves nothing, and a tiny file need not load it. */
const SIMD_FROM = 256;
/** By the bytes of a value. Below this many values, widening them is cheaper than going through every pattern. */
const PATTERNS_FROM: Record<number, number> = { 1: 2 ** 15, 2: 2 ** 18 };
/** Below this many values, the SIMD path is cheaper than going through every pattern under every scale. */
const GROUPS_FROM = 2 ** 20;

const smallBuffer = new Uint8Array(SIMD_FROM * 8);

// 1. The main thread cuts the tensor into spans, and shares them out.

/** Resolves when the threads are ready for the next tensor. The figures may come later. */
export async function measureTensor(
  values: Values,
  job: Job,
  threads: Threads,
  onBytes: (bytes: number) => void,
): Promise<{ stats: Promise<Stats> }> {
  const ordered = inBestOrder(values, job);
  const spans: Span[] = [];
  const { result } = await submitSpans(ordered, job.casts, threads, (span) => {
    spans.push(span);
    onBytes((span.count / countOf(values)) * storedBytes(values));
    return threads.submit(MEASURE_SPAN, { span, job }, [ordered], span.count);
  });
  return { stats: result.then((tallies) => statsOfSpans(values, job, spans, tallies)) };
}

/** For a tensor of one span that no worker would get. With many of those, promises cost more than the measuring. */
export function measureAtOnce(values: Values, job: Job): Stats {
  const spans = spansOf(inBestOrder(values, job), job.casts);
  const tallies = spans.map((span) => {
    if (job.casts.some(needsTensorAmax))
      span.tensorAmax = FIND_AMAXES.run({ span, tiling: tilingFor(values, PER_TENSOR) }).amaxes[0];
    return measureSpan({ span, job });
  });
  return statsOfSpans(values, job, spans, tallies);
}

/** Unless scales tie values to their neighbours, their order does not matter, and the stored one reads fastest. */
function inBestOrder(values: Values, { casts }: Job): Values {
  return casts.some(({ scaling }) => scaling) ? values : inAnyOrder(values);
}

// 2. Any thread tallies a span.

export const MEASURE_SPAN = defineTask("measure", measureSpan);

function measureSpan({ span, job }: { span: Span; job: Job }): Tally {
  const { values, start, count } = span;
  if (values.encoding || values.strides || !values.source.crcPieces) return tallySpan(span, job);
  const { bytes } = values.dtype;
  const { result, piece } = summing(slice(values.source, start * bytes, count * bytes), () => tallySpan(span, job));
  return { ...result, crcPiece: piece };
}

/** A cast that has few scales takes a pass of its own. The others share one, unless its counts serve them too. */
function tallySpan(span: Span, job: Job): Tally {
  const { dtype } = span.values;
  const tally = emptyTally(job.casts.length);
  if (span.count < SIMD_FROM) {
    for (const block of blocksOf(span, job.casts, smallBuffer)) measureScalar(block, dtype, job, tally);
    return tally;
  }
  beginSpan(job.casts, span.tensorAmax, job.scale);
  const places: number[] = [];
  let isCounted = false;
  for (const [place, cast] of job.casts.entries()) {
    const isGrouped = span.count >= GROUPS_FROM && hasFewScales(span, cast);
    if (isGrouped) isCounted = measureGroups(span, cast, place);
    if (!isGrouped || !isCounted) places.push(place);
  }
  if (span.count >= PATTERNS_FROM[dtype.bytes] && places.every((place) => isUniform(job.casts[place]))) {
    if (!isCounted) countPatterns(span);
    measurePatterns(span, job, places);
  } else measureBlocks(span, job, places, tally);
  takeSums(tally);
  tally.count = span.count;
  return tally;
}

// 3. The main thread merges the tallies.

/** `spans` are those of `values` or of its stored order, and `tallies` are theirs. */
function statsOfSpans(values: Values, job: Job, spans: Span[], tallies: Tally[]): Stats {
  const { casts } = job;
  const tally = tallies.length === 1 ? tallies[0] : emptyTally(casts.length);
  if (tallies.length > 1) for (const part of tallies) merge(tally, part);
  const pieces = values.encoding ? undefined : values.source.crcPieces;
  for (const { crcPiece } of tallies) if (pieces && crcPiece) addPiece(pieces, crcPiece);
  const stats = statsOf(tally, casts);
  const spansWith = (countIn: (tally: Tally) => number): Span[] =>
    spans[0].values === values ? spans.filter((_, at) => countIn(tallies[at]) > 0) : spansOf(values, casts);
  const firstOf = (kind: "nan" | "inf"): number[] | undefined =>
    firstNonFinite(
      spansWith((part) => part[kind]),
      kind,
    );
  if (tally.nan > 0) stats.firstNan = firstOf("nan");
  if (tally.inf > 0) stats.firstInf = firstOf("inf");
  casts.forEach((cast, index) => {
    if (tally.casts[index].overflow === 0) return;
    const searched = spansWith((part) => part.casts[index].overflow);
    stats.casts[cast.id].firstOverflow = firstOverflow(searched, cast, job.scale);
  });
  return stats;
}
