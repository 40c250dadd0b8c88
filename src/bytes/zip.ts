/** The members of a zip archive, as sources. Sizes come from the central directory: local ones may be missing. */

import { fromRandomAccessReaderPromise, RandomAccessReader } from "yauzl";
import { sumOf } from "../support/collections.js";
import { InputError, messageOf } from "../support/errors.js";
import { LIMITS, overLimit } from "../support/limits.js";
import { counted, printable, quoted } from "../support/text.js";
import { checkCrc } from "./crc.js";
import { inflateChecked, peekInflated } from "./gzip.js";
import { cutShort, damaged, type Progress, readInto, readUpTo, retain, type Source, slice } from "./source.js";

const STORED = 0;
const DEFLATED = 8;
const LOCAL_HEADER_BYTES = 30;
const LOCAL_SIGNATURE = 0x04034b50;
/** A PyTorch archive has a few members besides its tensors. */
const SPARE_MEMBERS = 100;

export interface ZipMember {
  name: string;
  encrypted: boolean;
  method: number;
  storedSize: number;
  size: number;
  crc: number;
  /** Where its local header is. */
  position: number;
}

function readerOf(source: Source): RandomAccessReader {
  const reader = new (class extends RandomAccessReader {})();
  reader.read = (buffer, offset, length, position, done) => {
    const fill = async (): Promise<void> => readInto(source, position, buffer.subarray(offset, offset + length));
    fill().then(() => done(null), done);
  };
  return reader;
}

export async function listZip(source: Source): Promise<ZipMember[]> {
  const members: ZipMember[] = [];
  try {
    // Names are never used as paths, so they need none of yauzl's checks.
    const options = { lazyEntries: true, decodeStrings: false };
    const archive = await fromRandomAccessReaderPromise(readerOf(source), source.size, options);
    if (archive.entryCount > LIMITS.tensors.most + SPARE_MEMBERS)
      throw overLimit(source.label, LIMITS.tensors, archive.entryCount);
    for await (const entry of archive.eachEntry()) {
      members.push({
        name: entry.fileNameRaw.toString("utf8"),
        encrypted: entry.isEncrypted(),
        method: entry.compressionMethod,
        storedSize: entry.compressedSize,
        size: entry.uncompressedSize,
        crc: entry.crc32,
        position: entry.relativeOffsetOfLocalHeader,
      });
    }
  } catch (error) {
    if (error instanceof InputError) throw error;
    if (/end of central directory record signature not found/i.test(messageOf(error)))
      throw cutShort(source.label, ": the zip's directory, at its end, is missing");
    throw damaged(source.label, "zip", printable(messageOf(error)));
  }
  // Members that share their bytes would let a small file cost any amount of work.
  const declared = sumOf(members, ({ storedSize }) => storedSize);
  if (declared > source.size)
    throw damaged(source.label, "zip", `its members declare ${counted(declared, "byte")}, more than it has`);
  return members.filter(({ name }) => !name.endsWith("/"));
}

function storedBytesOf(archive: Source, member: ZipMember): Source {
  const { method, position, storedSize } = member;
  const label = `${quoted(member.name)} in ${archive.label}`;
  if (member.encrypted) throw new InputError(`${label} is encrypted.\nUnzip it first.`);
  if (method !== STORED && method !== DEFLATED)
    throw new InputError(`${label} is compressed with zip method ${method}, not deflate.\nUnzip it first.`);
  const header = readUpTo(archive, position, LOCAL_HEADER_BYTES);
  if (header.length < LOCAL_HEADER_BYTES || header.readUInt32LE(0) !== LOCAL_SIGNATURE)
    throw damaged(archive.label, "zip", `${quoted(member.name)} is not where its directory says`);
  const start = position + LOCAL_HEADER_BYTES + header.readUInt16LE(26) + header.readUInt16LE(28);
  if (start + storedSize > archive.size) throw cutShort(label);
  return { ...slice(archive, start, storedSize), label };
}

export interface ZipContext extends Progress {
  /** Takes over the check of a stored member, which is otherwise made as it is opened. */
  checkLater?(member: Source, crc: number): void;
}

/** Below this, joining pieces costs more than reading a member twice. */
const CHECKED_LATER_FROM_BYTES = 2 ** 15;

/** The members that have been seen to, with their pieces. A storage is opened again for a view that comes later. */
const checked = new WeakMap<ZipMember, Source["crcPieces"]>();

function seeToCrc(stored: Source, member: ZipMember, { checkLater }: ZipContext): void {
  // PyTorch writes 0 after `set_crc32_options(False)`.
  if (member.crc === 0 || checked.has(member)) return;
  // A temporary copy would have to be kept to the end.
  const canWait = checkLater && !stored.spooled && stored.size >= CHECKED_LATER_FROM_BYTES;
  const crcPieces = canWait ? [] : undefined;
  (canWait ? checkLater : checkCrc)({ ...stored, crcPieces }, member.crc);
  checked.set(member, crcPieces);
}

/** The caller releases the source. */
export async function openMember(archive: Source, member: ZipMember, context: ZipContext): Promise<Source> {
  const stored = storedBytesOf(archive, member);
  if (member.method === DEFLATED) return inflateChecked(stored, member.crc, member.size, context);
  seeToCrc(stored, member, context);
  return retain({ ...stored, crcPieces: checked.get(member) });
}

/** The start of a member, without inflating all of it. */
export function peekMember(archive: Source, member: ZipMember): Buffer {
  const stored = storedBytesOf(archive, member);
  return member.method === DEFLATED ? peekInflated(stored, "none") : readUpTo(stored, 0, 256);
}
