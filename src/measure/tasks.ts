/** The work that one thread does at a time, and the choice among the three measuring paths. */

import type { TilePeaks } from "../numerics/scaling.js";
import type { Tiling } from "../numerics/tiling.js";
import type { Job } from "./job.js";
import { measurePatterns } from "./patterns.js";
import { findPeaks } from "./peaks.js";
import { measureScalar } from "./scalar-block.js";
import { measureSimd } from "./simd/measurer.js";
import { blocksOf, readerOf, type Span } from "./spans.js";
import { emptyTally, type Tally } from "./tally.js";
import { defineTask } from "./threads/task.js";

/** Below this many values the kernel saves nothing, and a tiny file need not load it. */
const SIMD_FROM = 256;
/** By the bytes of a value. Below this many values, widening them is cheaper than going through every pattern. */
const PATTERNS_FROM: Record<number, number> = { 1: 2 ** 15, 2: 2 ** 18 };

const smallBuffer = new Uint8Array(SIMD_FROM * 8);

function measureSpan({ span, job }: { span: Span; job: Job }): Tally {
  const { dtype } = span.values;
  const tally = emptyTally(job.casts.length);
  if (span.count < SIMD_FROM) {
    for (const block of blocksOf(span, job.casts, smallBuffer)) measureScalar(block, dtype, job, tally);
  } else if (span.count >= PATTERNS_FROM[dtype.bytes] && job.casts.every(({ scaling }) => !scaling)) {
    measurePatterns(span, job, tally);
  } else measureSimd(span, job, tally);
  return tally;
}

function peaksOfSpan({ span, tiling }: { span: Span; tiling: Tiling }): TilePeaks {
  return findPeaks(readerOf(span), span.values.dtype, tiling, span.start, span.start + span.count);
}

export const MEASURE_SPAN = defineTask("measure", measureSpan);
export const FIND_PEAKS = defineTask("peaks", peaksOfSpan);

export const MEASURING_TASKS = [MEASURE_SPAN, FIND_PEAKS];
