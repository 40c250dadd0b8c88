/** For 16-bit and 8-bit values: count each bit pattern, and then round each distinct one once. */
import type { Cast } from "../../numerics/casts.js";
import { isPerTensor, scaleOfAmax } from "../../numerics/scaling.js";
import { valueTable } from "../../tensor/decode.js";
import { readValues } from "../../tensor/values.js";
import { tallyCast, tallyValue } from "../scalar.js";
import { loadKernel, READ_BYTES } from "../simd/kernel.js";
import { contiguous, type Span } from "../spans.js";
import type { Job, Tally } from "../tally.js";

/** Counts of 16-bit patterns as counts of their two bytes. */
export function byteCounts(patterns: Uint32Array): Float64Array {
  const counts = new Float64Array(256);
  for (let pattern = 0; pattern < patterns.length; pattern++) {
    if (patterns[pattern] === 0) continue;
    counts[pattern & 0xff] += patterns[pattern];
    counts[pattern >> 8] += patterns[pattern];
  }
  return counts;
}

/** Whether one scale, if any, serves the whole tensor, so that a value's place does not matter. */
export function isUniform(cast: Cast): boolean {
  return !cast.scaling || isPerTensor(cast);
}

/** `counts` has one for each code of the span's type, or for those without a sign. The casts must be uniform. */
export function tallyPatterns(counts: Uint32Array | Float64Array, span: Span, job: Job, tally: Tally): void {
  const { casts, scale: lossScale } = job;
  const { values, tensorAmax } = span;
  const scales = casts.map((cast) => (cast.scaling ? scaleOfAmax(tensorAmax, tensorAmax, cast, lossScale) : 1));
  const table = valueTable(values.dtype);
  for (let code = 0; code < counts.length; code++) {
    const times = counts[code];
    if (times === 0 || !tallyValue(tally, table[code], times)) continue;
    for (let index = 0; index < casts.length; index++) {
      tallyCast(tally.casts[index], casts[index], Math.abs(table[code]), lossScale, scales[index], times);
    }
  }
}

export function measurePatterns(span: Span, job: Job, tally: Tally): void {
  const { values, start, count } = contiguous(span);
  const { stored, patterns, countPatterns } = loadKernel();
  const { bytes } = values.dtype;
  // Without their signs, the counts that are in use take half as much of the cache.
  const mask = bytes === 2 && values.dtype.kind === "float" ? 0x7fff : 0xffff;
  patterns.fill(0, 0, mask + 1);
  let read = stored;
  for (let done = 0; done < count; done += READ_BYTES / bytes) {
    read = stored.subarray(0, Math.min((count - done) * bytes, READ_BYTES));
    readValues(values, start + done, read);
    countPatterns(read.byteOffset, read.length, mask);
  }
  const counts = bytes === 1 ? byteCounts(patterns) : patterns.subarray(0, mask + 1);
  if (read.length % 2 === 1) counts[read[read.length - 1]]++;
  tallyPatterns(counts, span, job, tally);
}
