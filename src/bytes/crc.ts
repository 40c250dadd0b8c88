/**
 * The CRC of a zip's stored entry, put together from pieces. A scan sums each span while it reads it, on whichever
 * thread, since one more pass on one thread would add over half to its time.
 */

import { createRequire } from "node:module";
import { InputError } from "../support/errors.js";
import { CHUNK_BYTES, type CrcPiece, readInto, type Source, watchingReads } from "./source.js";

let zlib: typeof import("node:zlib") | undefined;

/** Loading zlib would add a thirtieth to the scan of a small file that is no zip. */
function crc32(bytes: Uint8Array, before: number): number {
  zlib ??= createRequire(import.meta.url)("node:zlib") as typeof import("node:zlib");
  return zlib.crc32(bytes, before);
}

/** Polynomials are written as CRC-32 has them, with x^0 in the top bit. */
const POLYNOMIAL = 0xedb88320;
const ONE_BYTE = 0x00800000;

function multiply(left: number, right: number): number {
  let product = 0;
  let shifted = right;
  for (let bit = 31; bit >= 0; bit--) {
    if ((left >>> bit) & 1) product ^= shifted;
    shifted = (shifted >>> 1) ^ (shifted & 1 ? POLYNOMIAL : 0);
  }
  return product;
}

/** The CRC of A and then B is that of A times x^(B's bits), plus that of B. Node does not export zlib's own way. */
function append(piece: CrcPiece, next: CrcPiece): void {
  let power = ONE_BYTE;
  for (let bytes = next.end - next.start; bytes > 0; bytes = Math.floor(bytes / 2)) {
    if (bytes % 2 === 1) piece.crc = multiply(power, piece.crc);
    power = multiply(power, power);
  }
  piece.crc = (piece.crc ^ next.crc) >>> 0;
  piece.end = next.end;
}

const buffer = new Uint8Array(CHUNK_BYTES);

function readOn(piece: CrcPiece, source: Source, end: number): void {
  while (piece.end < end) {
    const chunk = buffer.subarray(0, end - piece.end);
    readInto(source, piece.end - source.offset, chunk);
    piece.crc = crc32(chunk, piece.crc);
    piece.end += chunk.length;
  }
}

/** Sums as much of `range` as `work` reads in order from its start. */
export function summing<Result>(range: Source, work: () => Result): { result: Result; piece: CrcPiece } {
  const piece = { start: range.offset, end: range.offset, crc: 0 };
  const result = watchingReads(work, (source, start, bytes) => {
    const isNext = source.store === range.store && start === piece.end;
    if (!isNext || start + bytes.length > range.offset + range.size) return;
    piece.crc = crc32(bytes, piece.crc);
    piece.end += bytes.length;
  });
  return { result, piece };
}

/** The list travels to the workers with every span, so neighbours are joined at once. */
export function addPiece(pieces: CrcPiece[], piece: CrcPiece): void {
  const before = pieces.findLast(({ end }) => end === piece.start);
  if (before) append(before, piece);
  else pieces.push(piece);
}

/** Reads whatever the entry's `crcPieces` lack. */
export function checkCrc(entry: Source, expected: number): void {
  const whole = { start: entry.offset, end: entry.offset, crc: 0 };
  for (const piece of entry.crcPieces?.toSorted((left, right) => left.start - right.start) ?? []) {
    // Views may overlap.
    if (piece.start < whole.end) continue;
    readOn(whole, entry, piece.start);
    append(whole, piece);
  }
  readOn(whole, entry, entry.offset + entry.size);
  if (whole.crc !== expected)
    throw new InputError(`${entry.label} is corrupt: its bytes do not match their CRC.\nSave or download it again.`);
}
