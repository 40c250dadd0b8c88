/** A sparse tensor: the values that were kept, one after another, and a bit for each place that says if it has one. */

import { readInto, type Source } from "../../bytes/source.js";
import { counted, grouped } from "../../support/text.js";
import { type Units, unitsOf } from "../units.js";
import { damagedPart, definePacked, type Packed, type Part, PIECE_LENGTH } from "./parts.js";

export interface Masked extends Packed {
  encoding: "bitmask";
  /**
   * The kept values are of the tensor's own dtype. The mask runs from the low bit of each byte. A row starts on a byte
   * of its own, and its spare bits are zero.
   */
  parts: [kept: Part, mask: Part, ...others: Part[]];
  /** How many bits are set before each stretch of the mask, so that a read can start anywhere. */
  counts: Float64Array;
}

/** A larger mask has longer stretches, and not more of them. */
const MOST_STRETCHES = 2 ** 13;
const SHORTEST_STRETCH_BYTES = 2 ** 12;
/** So many bits lie within one 32-bit word, wherever in a byte they start. */
const BITS_AT_ONCE = 24;

/** A piece of a mask. A row of one value takes a whole byte, and a word may be read from the last. */
const maskBytes = new Uint8Array(PIECE_LENGTH + 4);
const maskWords = new DataView(maskBytes.buffer);
const keptBytes = new Uint8Array(8 * PIECE_LENGTH);

function stretchBytesOf({ size }: Source): number {
  return Math.max(SHORTEST_STRETCH_BYTES, Math.ceil(size / MOST_STRETCHES));
}

/** Sums neighbouring bits, then pairs, then nibbles. The product gathers the four bytes' sums in the top one. */
function bitCount(word: number): number {
  const pairs = word - ((word >>> 1) & 0x55555555);
  const nibbles = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333);
  return Math.imul((nibbles + (nibbles >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
}

function bitsSetIn(words: DataView, from: number, end: number): number {
  let count = 0;
  let at = from;
  for (; at + 4 <= end; at += 4) count += bitCount(words.getInt32(at, true));
  for (; at < end; at++) count += bitCount(words.getUint8(at));
  return count;
}

/** Checks each row's start against the int64 that is stored for it. The rows must come in order. */
function offsetChecker(offsets: Part): (row: number, kept: number) => void {
  const { source } = offsets.values;
  const stored = Buffer.alloc(Math.min(source.size, PIECE_LENGTH));
  return (row, kept) => {
    const at = (8 * row) % stored.length;
    if (at === 0) readInto(source, 8 * row, stored.subarray(0, source.size - 8 * row));
    const offset = stored.readUInt32LE(at) + 2 ** 32 * stored.readInt32LE(at + 4);
    if (offset === kept) return;
    throw damagedPart(
      offsets,
      `starts row ${grouped(row)} at value ${grouped(offset)}, and the bitmask at ${grouped(kept)}`,
    );
  };
}

/** The `counts` of a mask, from one pass that also holds it to the kept values and to any row offsets. */
export function countKept(mask: Part, columns: number, kept: Part, rowOffsets: Part | undefined): Float64Array {
  const { source } = mask.values;
  const rowBytes = Math.ceil(columns / 8);
  const lastBits = columns - 8 * (rowBytes - 1);
  const stretchBytes = stretchBytesOf(source);
  const counts = new Float64Array(Math.ceil(source.size / stretchBytes));
  const checkOffset = rowOffsets && offsetChecker(rowOffsets);
  let total = 0;
  for (let position = 0; position < source.size; ) {
    const at = position % PIECE_LENGTH;
    const inRow = position % rowBytes;
    const inStretch = position % stretchBytes;
    if (at === 0) readInto(source, position, maskBytes.subarray(0, Math.min(PIECE_LENGTH, source.size - position)));
    if (inRow === 0) checkOffset?.(position / rowBytes, total);
    if (inStretch === 0) counts[position / stretchBytes] = total;
    const length = Math.min(PIECE_LENGTH - at, rowBytes - inRow, stretchBytes - inStretch);
    total += bitsSetIn(maskWords, at, at + length);
    position += length;
    if (inRow + length === rowBytes && maskBytes[at + length - 1] >>> lastBits !== 0)
      throw damagedPart(mask, `has a bit set past the end of row ${grouped(position / rowBytes - 1)}`);
  }
  const stored = kept.values.source.size / kept.values.dtype.bytes;
  if (total !== stored) throw damagedPart(mask, `marks ${counted(total, "value")}, and ${grouped(stored)} are stored`);
  return counts;
}

function keptBeforeByte(mask: Source, counts: Float64Array, byte: number): number {
  const stretchBytes = stretchBytesOf(mask);
  let count = counts[Math.floor(byte / stretchBytes)];
  for (let position = byte - (byte % stretchBytes); position < byte; position += PIECE_LENGTH) {
    const length = Math.min(PIECE_LENGTH, byte - position);
    readInto(mask, position, maskBytes.subarray(0, length));
    count += bitsSetIn(maskWords, 0, length);
  }
  return count;
}

/** Puts the kept values in their places. `column` is that of the first place, whose byte is the first of `words`. */
function spread(words: DataView, columns: number, column: number, kept: Units, into: Units): void {
  let bit = column % 8;
  let next = 0;
  for (let to = 0, rest = columns - column; to < into.length; rest = columns) {
    const end = Math.min(to + rest, into.length) | 0;
    while (to < end) {
      const length = Math.min(BITS_AT_ONCE, end - to);
      let bits = (words.getInt32(bit >>> 3, true) >>> (bit & 7)) & ((1 << length) - 1);
      for (; bits !== 0; bits &= bits - 1) into[to + 31 - Math.clz32(bits & -bits)] = kept[next++];
      to += length;
      bit += length;
    }
    bit = (bit + 7) & ~7;
  }
}

function readPiece(values: Masked, start: number, into: Uint8Array): void {
  const [kept, mask] = values.parts.map((part) => part.values.source);
  const { bytes } = values.dtype;
  const columns = values.shape[values.shape.length - 1];
  const byteOf = (place: number): number =>
    Math.floor(place / columns) * Math.ceil(columns / 8) + Math.floor((place % columns) / 8);
  const column = start % columns;
  const firstByte = byteOf(start);
  const maskLength = byteOf(start + into.length / bytes - 1) + 1 - firstByte;
  const before = keptBeforeByte(mask, values.counts, firstByte);
  readInto(mask, firstByte, maskBytes.subarray(0, maskLength));
  const passed = bitCount(maskBytes[0] & ((1 << (column % 8)) - 1));
  // The last byte may mark a few values past the piece. Reading them too does no harm.
  const keptLength = Math.min((bitsSetIn(maskWords, 0, maskLength) - passed) * bytes, into.length);
  readInto(kept, (before + passed) * bytes, keptBytes.subarray(0, keptLength));
  spread(maskWords, columns, column, unitsOf(keptBytes, bytes), unitsOf(into.fill(0), bytes));
}

export function readMasked(values: Masked, start: number, into: Uint8Array): void {
  const { bytes } = values.dtype;
  for (let done = 0; done * bytes < into.length; done += PIECE_LENGTH)
    readPiece(values, start + done, into.subarray(done * bytes, (done + PIECE_LENGTH) * bytes));
}

export const BITMASK = definePacked<Masked>("bitmask", { read: readMasked });
