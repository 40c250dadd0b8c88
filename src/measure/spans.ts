/**
 * How a tensor is cut: into spans, which threads share out; those into reads; and those into blocks.
 * The cuts depend on the shape alone, so the number of threads cannot change a sum.
 */

import { memorySource } from "../bytes/source.js";
import type { Cast } from "../numerics/casts.js";
import { PER_TENSOR, type Scaling } from "../numerics/formats.js";
import { isPerTensor, type ScaleContext, type TileAmaxes, type Tiles } from "../numerics/scaling.js";
import { bandAt, longestBand, rowLengthOf, wholeBands } from "../numerics/tiling.js";
import { numbersPerElement } from "../tensor/dtypes.js";
import { countOf, isStrided, readValues, type Values } from "../tensor/values.js";
import { findAmaxes, type Read, tilingFor } from "./amax.js";
import { BLOCK_LENGTH, READ_BYTES } from "./simd/kernel.js";

/** Some milliseconds of work: long enough to outweigh a message to a worker, and short enough to share out evenly. */
const SPAN_BYTES = 2 ** 24;

export interface Span {
  values: Values;
  start: number;
  count: number;
  /** Blocks end where rows do. It is 1 unless a cast is scaled. */
  rowLength: number;
  tensorAmax: number;
  /** By the id of each cast whose tiles reach too far for the span to look for their amaxes itself. */
  farAmaxes?: Record<string, TileAmaxes>;
}

/** The length of the piece at `position`: whole rows, or a part of one that starts on a multiple of `most`. */
function pieceLength(position: number, end: number, rowLength: number, most: number): number {
  const column = position % rowLength;
  const room =
    rowLength <= most ? most - (most % rowLength) - column : Math.min(most - (column % most), rowLength - column);
  return Math.min(room, end - position);
}

export function spanLength({ dtype }: Values): number {
  return SPAN_BYTES / dtype.bytes;
}

/** Cuts a span into shorter ones, between rows and tiles where it can. */
export function cutSpan(span: Span, casts: readonly Cast[], most: number): Span[] {
  if (span.count > 0 && pieceLength(span.start, Infinity, span.rowLength, most) >= span.count) return [span];
  const tilings = casts.flatMap(({ scaling }) => (scaling ? [tilingFor(span.values, scaling)] : []));
  const tall = tilings.find((tiling) => tiling.tileHeight > 1 && longestBand(tiling) <= most);
  const last = span.start + span.count;
  const spans: Span[] = [];
  for (let start = span.start; start < last; ) {
    let end = start + pieceLength(start, last, span.rowLength, most);
    // A span that cuts through tiles has to read the rest of them too.
    if (tall && end < last && bandAt(tall, end).start > start) end = bandAt(tall, end).start;
    spans.push({ ...span, start, count: end - start });
    start = end;
  }
  return spans;
}

/** Only scaled casts care for rows and tiles. Their amaxes are left for the caller to find. */
export function spansOf(values: Values, casts: readonly Cast[]): Span[] {
  const hasRows = casts.some(({ scaling }) => scaling);
  const rowLength = hasRows ? rowLengthOf(values.shape) * numbersPerElement(values.dtype) : 1;
  return cutSpan({ values, start: 0, count: countOf(values), rowLength, tensorAmax: 0 }, casts, spanLength(values));
}

let gathered: Uint8Array | undefined;

/** A strided span as a contiguous one, in a buffer that the next call reuses. Gathering it whole takes the fewest reads. */
function contiguous(span: Span): Span {
  const { values, start, count } = span;
  const { dtype } = values;
  if (!isStrided(values)) return span;
  gathered ??= new Uint8Array(SPAN_BYTES);
  const bytes = gathered.subarray(0, count * dtype.bytes);
  readValues(values, start, bytes);
  return { ...span, start: 0, values: { dtype, shape: [count], source: memorySource("a gathered span", bytes) } };
}

/** Reads any part of the span's tensor, and the span itself fastest. It is valid until another span is gathered. */
export function readerOf(span: Span): Read {
  const near = contiguous(span);
  if (near === span) return (start, into) => readValues(span.values, start, into);
  return (start, into) => {
    const offset = start - span.start;
    const isInside = offset >= 0 && offset + into.length / span.values.dtype.bytes <= span.count;
    if (isInside) readValues(near.values, near.start + offset, into);
    else readValues(span.values, start, into);
  };
}

function givenAmaxes({ tensorAmax, farAmaxes }: Span, cast: Cast): TileAmaxes | undefined {
  return isPerTensor(cast) ? { first: 0, amaxes: Float64Array.of(tensorAmax) } : farAmaxes?.[cast.id];
}

type TileFinder<Found = Tiles> = (start: number, end: number) => Found;

/** Gives a scaled cast's tiles with their amaxes, for each of a span's pieces in turn. It reads ahead for them. */
export function amaxFinder(span: Span, cast: Cast, read: Read): TileFinder<Required<Tiles>> {
  const { values } = span;
  const tiling = tilingFor(values, cast.scaling ?? PER_TENSOR);
  let known = givenAmaxes(span, cast);
  let knownUntil = known ? Infinity : 0;
  return (start, end) => {
    if (!known || end > knownUntil) {
      const ahead = Math.min(start + READ_BYTES / values.dtype.bytes, span.start + span.count);
      const bands = wholeBands(tiling, start, Math.max(ahead, end));
      known = findAmaxes(read, values.dtype, tiling, bands.start, bands.end);
      knownUntil = bands.end;
    }
    return { tiling, known };
  };
}

/** The same for blocks, but one that cuts through no tile is left to find its own amaxes. */
function tileFinder(span: Span, cast: Cast, scaling: Scaling, read: Read): TileFinder {
  const tiling = tilingFor(span.values, scaling);
  const withAmaxes = amaxFinder(span, cast, read);
  if (tiling.tileHeight > 1 || givenAmaxes(span, cast)) return withAmaxes;
  return (start, end) => {
    const bands = wholeBands(tiling, start, end);
    return bands.start === start && bands.end === end ? { tiling } : withAmaxes(start, end);
  };
}

export interface Block extends ScaleContext {
  /** Little-endian, and valid until the next block. */
  stored: Uint8Array;
}

/** Reads a span into `buffer`, READ_BYTES at a time, and gives it block by block. */
export function* blocksOf(
  span: Span,
  casts: readonly Cast[],
  buffer: Uint8Array,
  blockLength = BLOCK_LENGTH,
): Generator<Block> {
  const { rowLength, tensorAmax } = span;
  const { bytes } = span.values.dtype;
  const read = readerOf(span);
  const finders: { id: string; find: TileFinder }[] = [];
  for (const cast of casts)
    if (cast.scaling) finders.push({ id: cast.id, find: tileFinder(span, cast, cast.scaling, read) });
  const tiles: Block["tiles"] = {};
  const spanEnd = span.start + span.count;
  for (let start = span.start; start < spanEnd; ) {
    const readStart = start;
    const readEnd = start + pieceLength(start, spanEnd, rowLength, READ_BYTES / bytes);
    read(start, buffer.subarray(0, (readEnd - start) * bytes));
    while (start < readEnd) {
      const end = start + pieceLength(start, readEnd, rowLength, blockLength);
      for (const { id, find } of finders) tiles[id] = find(start, end);
      const stored = buffer.subarray((start - readStart) * bytes, (end - readStart) * bytes);
      yield { stored, start, tensorAmax, tiles };
      start = end;
    }
  }
}
