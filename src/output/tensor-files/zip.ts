/** A zip of stored members, as a stream. A library would do, but its CRC alone takes longer than a whole cast. */
import { crc32 } from "node:zlib";
import { sumOf } from "../../support/collections.js";

interface ZipEntry {
  name: string;
  /** Called once, in the entry's turn. */
  chunks(): AsyncIterable<Uint8Array>;
}

type Field = [bytes: 2 | 4 | 8, value: number];

const PLAIN_VERSION = 20;
const ZIP64_VERSION = 45;
/** Unix, and version 6.3 of the format. */
const MADE_BY = (3 << 8) | 63;
/** The CRC and the sizes follow the data, and the name is UTF-8. */
const FLAGS = (1 << 3) | (1 << 11);
/** 1 January 1980. A fixed time gives the same bytes for the same input. */
const DOS_TIME = 0x21 << 16;
const REGULAR_FILE = 0o100664 * 2 ** 16;
/** These stand in a field whose value is in a Zip64 record. */
const SEE_ZIP64 = 0xffffffff;
const COUNT_IN_ZIP64 = 0xffff;

interface Written {
  name: Buffer;
  crc: number;
  size: number;
  offset: number;
}

function record(...fields: Field[]): Buffer {
  const bytes = Buffer.alloc(sumOf(fields, ([length]) => length));
  let at = 0;
  for (const [length, value] of fields) {
    // Six bytes hold the size of any file.
    bytes.writeUIntLE(value, at, Math.min(length, 6));
    at += length;
  }
  return bytes;
}

function needsZip64({ size, offset }: Written): boolean {
  return Math.max(size, offset) >= SEE_ZIP64;
}

/** What a member's header and its entry in the directory have in common. */
function description(version: number, crc: number, size: number, name: Buffer): Buffer {
  return record([2, version], [2, FLAGS], [2, 0], [4, DOS_TIME], [4, crc], [4, size], [4, size], [2, name.length]);
}

function localHeader(name: Buffer): Buffer {
  return Buffer.concat([record([4, 0x04034b50]), description(PLAIN_VERSION, 0, 0, name), record([2, 0]), name]);
}

function dataDescriptor(member: Written): Buffer {
  const size: Field = [needsZip64(member) ? 8 : 4, member.size];
  return record([4, 0x08074b50], [4, member.crc], size, size);
}

function directoryEntry(member: Written): Buffer {
  const { name, crc, size, offset } = member;
  const isLarge = needsZip64(member);
  const extra = isLarge ? record([2, 1], [2, 24], [8, size], [8, size], [8, offset]) : record();
  return Buffer.concat([
    record([4, 0x02014b50], [2, MADE_BY]),
    isLarge ? description(ZIP64_VERSION, crc, SEE_ZIP64, name) : description(PLAIN_VERSION, crc, size, name),
    record([2, extra.length], [2, 0], [2, 0], [2, 0], [4, REGULAR_FILE], [4, isLarge ? SEE_ZIP64 : offset]),
    name,
    extra,
  ]);
}

/** `size` and `offset` are the directory's. */
function ending(count: number, size: number, offset: number): Buffer {
  const shortCount: Field = [2, Math.min(count, COUNT_IN_ZIP64)];
  const place = record([4, Math.min(size, SEE_ZIP64)], [4, Math.min(offset, SEE_ZIP64)], [2, 0]);
  const plain = [record([4, 0x06054b50], [2, 0], [2, 0], shortCount, shortCount), place];
  if (count < COUNT_IN_ZIP64 && Math.max(size, offset) < SEE_ZIP64) return Buffer.concat(plain);
  return Buffer.concat([
    record([4, 0x06064b50], [8, 44], [2, MADE_BY], [2, ZIP64_VERSION], [4, 0], [4, 0]),
    record([8, count], [8, count], [8, size], [8, offset]),
    record([4, 0x07064b50], [4, 0], [8, offset + size], [4, 1]),
    ...plain,
  ]);
}

export async function* zipChunks(entries: Iterable<ZipEntry>): AsyncGenerator<Uint8Array> {
  const directory: Buffer[] = [];
  let offset = 0;
  for (const entry of entries) {
    const name = Buffer.from(entry.name);
    const header = localHeader(name);
    yield header;
    let crc = 0;
    let size = 0;
    for await (const chunk of entry.chunks()) {
      crc = crc32(chunk, crc);
      size += chunk.length;
      yield chunk;
    }
    const member = { name, crc, size, offset };
    const descriptor = dataDescriptor(member);
    yield descriptor;
    directory.push(directoryEntry(member));
    offset += header.length + size + descriptor.length;
  }
  const listing = Buffer.concat(directory);
  yield listing;
  yield ending(directory.length, listing.length, offset);
}
