/** For 16-bit and 8-bit values: count each bit pattern, and then round each distinct one once. */

import type { Cast } from "../../numerics/casts.js";
import { isPerTensor, scaleOfAmax } from "../../numerics/scaling.js";
import { BFLOAT16 } from "../../tensor/dtypes.js";
import { readerOf, type Span } from "../spans.js";
import type { Job } from "../tally.js";
import { loadKernel, READ_BYTES } from "./kernel.js";

/** Whether one scale, if any, serves the whole tensor, so that a value's place does not matter. */
export function isUniform(cast: Cast): boolean {
  return !cast.scaling || isPerTensor(cast);
}

/** The scales of MX and NVFP4 are rounded, so a tensor has few of them. BF16 can be counted under each. */
export function hasFewScales({ values, rowLength }: Span, { scaling }: Cast): boolean {
  if (values.dtype.name !== BFLOAT16.name || !scaling) return false;
  const isRounded = scaling.rule !== "amax" || scaling.scaleFormat !== null;
  return isRounded && rowLength % scaling.columns === 0;
}

/** Reads the span into the kernel, and has `count` count each piece. It stops, and gives false, when that does. */
function countPieces(span: Span, count: (from: number, bytes: number) => boolean): boolean {
  const { stored } = loadKernel();
  const { bytes } = span.values.dtype;
  const read = readerOf(span);
  for (let done = 0; done < span.count; done += READ_BYTES / bytes) {
    const piece = stored.subarray(0, Math.min((span.count - done) * bytes, READ_BYTES));
    read(span.start + done, piece);
    if (!count(piece.byteOffset, piece.length)) return false;
  }
  return true;
}

/** Measures a cast that has few scales, and counts the patterns. It does neither, and gives false, if they are too many. */
export function measureGroups(span: Span, { scaling }: Cast, place: number): boolean {
  const { beginGroups, countGroups, endGroups } = loadKernel();
  const groupBytes = 2 * (scaling?.columns ?? 0);
  let isWhole = false;
  beginGroups();
  try {
    isWhole = countPieces(span, (from, bytes) => countGroups(place, from, bytes, groupBytes));
  } finally {
    // Also after a failed read, since the next span must find the tables empty.
    endGroups(place, isWhole);
  }
  return isWhole;
}

export function countPatterns(span: Span): void {
  const kernel = loadKernel();
  const { bytes, kind } = span.values.dtype;
  kernel.patterns.fill(0);
  countPieces(span, (from, length) => {
    kernel.countPatterns(from, length, bytes === 2 && kind === "float" ? 0x7fff : 0xffff);
    return true;
  });
}

/** Measures the uniform casts at `places` in the job, on the patterns that have been counted. */
export function measurePatterns({ values: { dtype }, count, tensorAmax }: Span, job: Job, places: number[]): void {
  const kernel = loadKernel();
  const isTabled = dtype.name !== BFLOAT16.name;
  if (isTabled) kernel.tabulate(dtype);
  const oddCode = dtype.bytes === 1 && count % 2 === 1 ? kernel.stored[(count - 1) % READ_BYTES] : -1;
  kernel.listPatterns(dtype.bytes, isTabled, oddCode);
  for (const place of places) {
    const cast = job.casts[place];
    kernel.castListed(place, cast.scaling ? scaleOfAmax(tensorAmax, tensorAmax, cast, job.scale) : 1);
  }
}
