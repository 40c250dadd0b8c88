/**
 * How a tensor is cut: into spans, which threads share out; those into reads; and those into blocks.
 * The cuts depend on the shape alone, so the number of threads cannot change a sum.
 */

import { memorySource } from "../bytes/source.js";
import type { Cast } from "../numerics/casts.js";
import { isPerRow, peakOf, rowLengthOf, type ScaleContext } from "../numerics/scaling.js";
import { decodeInto } from "../tensor/decode.js";
import { numbersPerElement } from "../tensor/dtypes.js";
import { countOf, isStrided, readValues, type Values } from "../tensor/values.js";
import { BLOCK_LENGTH, READ_BYTES } from "./simd/kernel.js";

/** Some milliseconds of work: long enough to outweigh a message to a worker, and short enough to share out evenly. */
const SPAN_BYTES = 2 ** 24;

export interface Span extends ScaleContext {
  values: Values;
  start: number;
  count: number;
}

/** The length of the piece at `position`: whole rows, or a part of one that starts on a multiple of `most`. */
function pieceLength(position: number, end: number, rowLength: number, most: number): number {
  const room = rowLength <= most ? most - (most % rowLength) : Math.min(most, rowLength - (position % rowLength));
  return Math.min(room, end - position);
}

export function spanLength({ dtype }: Values): number {
  return SPAN_BYTES / dtype.bytes;
}

/** Only scaled casts care for rows. Their peaks are left for the caller to find. */
export function spansOf(values: Values, casts: readonly Cast[]): Span[] {
  const hasRows = casts.some(({ scaling }) => scaling !== null);
  const rowLength = hasRows ? rowLengthOf(values.shape) * numbersPerElement(values.dtype) : 1;
  const spans: Span[] = [];
  for (let start = 0, end = countOf(values); start < end; start += spans[spans.length - 1].count) {
    spans.push({
      values,
      start,
      count: pieceLength(start, end, rowLength, spanLength(values)),
      rowLength,
      tensorPeak: 0,
    });
  }
  return spans;
}

let gathered: Uint8Array | undefined;

/** A strided span as a contiguous one, in a buffer that the next call reuses. Gathering it whole takes the fewest reads. */
export function contiguous(span: Span): Span {
  const { values, start, count } = span;
  const { dtype } = values;
  if (!isStrided(values)) return span;
  gathered ??= new Uint8Array(SPAN_BYTES);
  const bytes = gathered.subarray(0, count * dtype.bytes);
  readValues(values, start, bytes);
  return { ...span, start: 0, values: { dtype, shape: [count], source: memorySource("a gathered span", bytes) } };
}

const forPeaks = { stored: new Uint8Array(READ_BYTES), doubles: new Float64Array(BLOCK_LENGTH) };

/** The largest finite magnitude in a range of a contiguous tensor. */
export function peakOfRange(values: Values, start: number, count: number): number {
  const { stored, doubles } = forPeaks;
  const { bytes } = values.dtype;
  let peak = 0;
  for (let done = 0; done < count; done += READ_BYTES / bytes) {
    const read = stored.subarray(0, Math.min((count - done) * bytes, READ_BYTES));
    readValues(values, start + done, read);
    for (let at = 0; at < read.length; at += BLOCK_LENGTH * bytes) {
      const block = read.subarray(at, at + BLOCK_LENGTH * bytes);
      decodeInto(block, values.dtype, doubles);
      peak = Math.max(peak, peakOf(doubles, 0, block.length / bytes));
    }
  }
  return peak;
}

export interface Block extends ScaleContext {
  /** Little-endian, and valid until the next block. */
  stored: Uint8Array;
  /** Where it starts, counted from the start of its span. */
  offset: number;
}

/** Reads a span into `buffer`, READ_BYTES at a time, and gives it block by block. */
export function* blocksOf(whole: Span, casts: readonly Cast[], buffer: Uint8Array): Generator<Block> {
  const { values, start, count, rowLength, tensorPeak, rowPeak: givenPeak } = contiguous(whole);
  const { bytes } = values.dtype;
  const findsRowPeaks = givenPeak === undefined && rowLength > BLOCK_LENGTH && casts.some(isPerRow);
  let rowPeak = givenPeak;
  for (let offset = 0; offset < count; ) {
    const readStart = offset;
    const readEnd = offset + pieceLength(offset, count, rowLength, READ_BYTES / bytes);
    readValues(values, start + offset, buffer.subarray(0, (readEnd - offset) * bytes));
    while (offset < readEnd) {
      if (findsRowPeaks && offset % rowLength === 0) rowPeak = peakOfRange(values, start + offset, rowLength);
      const length = pieceLength(offset, readEnd, rowLength, BLOCK_LENGTH);
      const at = (offset - readStart) * bytes;
      yield { stored: buffer.subarray(at, at + length * bytes), offset, rowLength, tensorPeak, rowPeak };
      offset += length;
    }
  }
}
