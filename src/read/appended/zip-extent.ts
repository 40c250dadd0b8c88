/** Where a zip ends, when other data may follow it. Its directory, at its end, is all that says so. */

import { CHUNK_BYTES, readUpTo, type Source } from "../../bytes/source.js";

const END_SIGNATURE = Buffer.from("PK\x05\x06", "latin1");
const END_BYTES = 22;
const LOCATOR_SIGNATURE = 0x07064b50;
const LOCATOR_BYTES = 20;
const END64_SIGNATURE = 0x06064b50;
const END64_BYTES = 56;
const ENTRY_BYTES = 46;
const FIRST_WINDOW_BYTES = 4096;

interface Extent {
  /** What its offsets count from: its own start when PyTorch wrote it, and the file's when Python's zipfile did. */
  base: number;
  end: number;
  directory: number;
}

/** The zip whose end record is at `position`, if the record is real. The directory lies just before such records. */
function extentOf(file: Source, position: number): Extent | undefined {
  const from = Math.max(position - END64_BYTES - LOCATOR_BYTES, 0);
  const bytes = readUpTo(file, from, position - from + END_BYTES);
  const record = bytes.subarray(position - from);
  if (record.length < END_BYTES || !record.subarray(0, 4).equals(END_SIGNATURE)) return undefined;
  const isZip64 =
    position - from === END64_BYTES + LOCATOR_BYTES &&
    bytes.readUInt32LE(0) === END64_SIGNATURE &&
    bytes.readUInt32LE(END64_BYTES) === LOCATOR_SIGNATURE;
  const size = isZip64 ? Number(bytes.readBigUInt64LE(40)) : record.readUInt32LE(12);
  const offset = isZip64 ? Number(bytes.readBigUInt64LE(48)) : record.readUInt32LE(16);
  const directory = (isZip64 ? from : position) - size;
  const end = position + END_BYTES + record.readUInt16LE(20);
  return directory >= offset && end <= file.size ? { base: directory - offset, end, directory } : undefined;
}

function lastExtent(file: Source): Extent | undefined {
  return file.size >= END_BYTES ? extentOf(file, file.size - END_BYTES) : undefined;
}

export function endsInLaterZip(file: Source): boolean {
  return (lastExtent(file)?.base ?? 0) > 0;
}

/** The usual case, which needs no search: the last record is that of a zip whose first entry starts the file. */
function onlyZip(file: Source): Extent | undefined {
  const last = lastExtent(file);
  if (last?.base !== 0) return undefined;
  const firstEntry = readUpTo(file, last.directory, ENTRY_BYTES);
  return firstEntry.length === ENTRY_BYTES && firstEntry.readUInt32LE(42) === 0 ? last : undefined;
}

/** Undefined when the zip that starts at `start` has no end. */
export function zipExtent(file: Source, start: number): Extent | undefined {
  const only = start === 0 && onlyZip(file);
  if (only) return only;
  let windowBytes = FIRST_WINDOW_BYTES;
  for (let position = start; position < file.size; position += windowBytes) {
    windowBytes = Math.min(2 * windowBytes, CHUNK_BYTES);
    const window = readUpTo(file, position, windowBytes + END_SIGNATURE.length - 1);
    for (let at = window.indexOf(END_SIGNATURE); at >= 0; at = window.indexOf(END_SIGNATURE, at + 1)) {
      // A zip that is stored inside this one counts from a start of its own.
      const extent = extentOf(file, position + at);
      if (extent && [start, 0].includes(extent.base) && extent.directory >= start) return extent;
    }
  }
  return undefined;
}
