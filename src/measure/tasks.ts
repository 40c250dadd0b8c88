/** The work that one thread does at a time, and the choice among the measuring paths. */

import { summing } from "../bytes/crc.js";
import { slice } from "../bytes/source.js";
import type { TilePeaks } from "../numerics/scaling.js";
import type { Tiling } from "../numerics/tiling.js";
import type { Job } from "./job.js";
import { hasFewScales, measureGroups } from "./patterns/groups.js";
import { isUniform, measurePatterns, tallyPatterns } from "./patterns/uniform.js";
import { findPeaks } from "./peaks.js";
import { measureScalar } from "./scalar-block.js";
import { loadKernel } from "./simd/kernel.js";
import { measureSimd } from "./simd/measurer.js";
import { blocksOf, readerOf, type Span } from "./spans.js";
import { emptyTally, type Tally } from "./tally.js";
import { defineTask } from "./threads/task.js";

/** Below this many values the kernel saves nothing, and a tiny file need not load it. */
const SIMD_FROM = 256;
/** By the bytes of a value. Below this many values, widening them is cheaper than going through every pattern. */
const PATTERNS_FROM: Record<number, number> = { 1: 2 ** 15, 2: 2 ** 18 };
/** Below this many values, the SIMD path is cheaper than going through every pattern under every scale. */
const GROUPS_FROM = 2 ** 20;

const smallBuffer = new Uint8Array(SIMD_FROM * 8);

function measureTogether(span: Span, job: Job, tally: Tally): void {
  const { dtype } = span.values;
  if (span.count < SIMD_FROM) {
    for (const block of blocksOf(span, job.casts, smallBuffer)) measureScalar(block, dtype, job, tally);
  } else if (span.count >= PATTERNS_FROM[dtype.bytes] && job.casts.every(isUniform)) measurePatterns(span, job, tally);
  else measureSimd(span, job, tally);
}

/** Takes one pass for each cast that has few scales, and one more if their counts cannot serve the other casts. */
function measureByGroups(span: Span, job: Job): Tally {
  const { casts: results } = emptyTally(job.casts.length);
  const restOfJob: Job = { ...job, casts: [] };
  const rest = emptyTally(0);
  let hasPatterns = false;
  for (const [index, cast] of job.casts.entries()) {
    if (hasFewScales(span, cast)) {
      hasPatterns = measureGroups(span, cast, job.scale, results[index]);
      if (hasPatterns) continue;
    }
    restOfJob.casts.push(cast);
    rest.casts.push(results[index]);
  }
  if (hasPatterns && restOfJob.casts.every(isUniform)) tallyPatterns(loadKernel().patterns, span, restOfJob, rest);
  else measureTogether(span, restOfJob, rest);
  return { ...rest, casts: results };
}

function tallyOf(span: Span, job: Job): Tally {
  if (span.count >= GROUPS_FROM && job.casts.some((cast) => hasFewScales(span, cast)))
    return measureByGroups(span, job);
  const tally = emptyTally(job.casts.length);
  measureTogether(span, job, tally);
  return tally;
}

export function measureSpan({ span, job }: { span: Span; job: Job }): Tally {
  const { values, start, count } = span;
  if (values.encoding || values.strides || !values.source.crcPieces) return tallyOf(span, job);
  const { bytes } = values.dtype;
  const { result, piece } = summing(slice(values.source, start * bytes, count * bytes), () => tallyOf(span, job));
  return { ...result, crcPiece: piece };
}

function peaksOfSpan({ span, tiling }: { span: Span; tiling: Tiling }): TilePeaks {
  return findPeaks(readerOf(span), span.values.dtype, tiling, span.start, span.start + span.count);
}

export const MEASURE_SPAN = defineTask("measure", measureSpan);
export const FIND_PEAKS = defineTask("peaks", peaksOfSpan);

export const MEASURING_TASKS = [MEASURE_SPAN, FIND_PEAKS];
