/**
 * For BF16 under MX and NVFP4 casts. Their scales are rounded, so a tensor has few of them: count each magnitude under
 * each scale, and then round each distinct pair once.
 */

import type { Cast } from "../../numerics/casts.js";
import { bfloat16At } from "../../numerics/codes.js";
import { scaleOfAmax } from "../../numerics/scaling.js";
import { BFLOAT16 } from "../../tensor/dtypes.js";
import { tallyCast } from "../scalar.js";
import { loadKernel, MOST_SCALES, READ_BYTES } from "../simd/kernel.js";
import { readerOf, type Span } from "../spans.js";
import type { CastTally } from "../tally.js";

export function hasFewScales({ values, rowLength }: Span, { scaling }: Cast): boolean {
  if (values.dtype.name !== BFLOAT16.name || !scaling) return false;
  const isRounded = scaling.rule !== "amax" || scaling.scaleFormat !== null;
  return isRounded && rowLength % scaling.columns === 0;
}

/** Adds each scale to `scales` as it comes up. False if they are too many, and then the counts are of no use. */
function countUnderScales(span: Span, cast: Cast, lossScale: number, scales: number[]): boolean {
  const { stored, results, scaleNumbers, countGroups } = loadKernel();
  const read = readerOf(span);
  const groupBytes = 2 * (cast.scaling?.columns ?? 0);
  scaleNumbers.fill(0);
  for (let done = 0; done < span.count; done += READ_BYTES / 2) {
    const piece = stored.subarray(0, Math.min(2 * (span.count - done), READ_BYTES));
    read(span.start + done, piece);
    const end = piece.byteOffset + piece.length;
    for (let at = countGroups(piece.byteOffset, end, groupBytes); at < end; at = countGroups(at, end, groupBytes)) {
      const [amax] = results;
      const scale = scaleOfAmax(bfloat16At(amax), span.tensorAmax, cast, lossScale);
      if (!scales.includes(scale)) {
        if (scales.length === MOST_SCALES) return false;
        scales.push(scale);
      }
      scaleNumbers[amax] = scales.indexOf(scale) + 1;
    }
  }
  return true;
}

/**
 * Tallies one cast, and leaves the count of each magnitude in the kernel's `patterns`. It tallies nothing, and gives
 * false, if the span has too many scales.
 */
export function measureGroups(span: Span, cast: Cast, lossScale: number, result: CastTally): boolean {
  const { stored, patterns, takeCounts } = loadKernel();
  const listed = new Uint32Array(stored.buffer, stored.byteOffset, READ_BYTES / 4);
  const scales: number[] = [];
  let isWhole = false;
  patterns.fill(0);
  try {
    isWhole = countUnderScales(span, cast, lossScale, scales);
  } finally {
    // Also after a failed read, since the next span must find the tables empty.
    for (const [index, scale] of scales.entries()) {
      const length = 2 * takeCounts(index + 1);
      for (let at = 0; isWhole && at < length; at += 2) {
        const magnitude = bfloat16At(listed[at]);
        if (magnitude > 0 && magnitude < Infinity) tallyCast(result, cast, magnitude, lossScale, scale, listed[at + 1]);
      }
    }
  }
  return isWhole;
}
