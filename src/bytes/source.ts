/** The one byte source under every reader: a range of a file, or of memory. */

import { InputError, systemError } from "../support/errors.js";
import { grouped } from "../support/text.js";
import { closeReopened, hold, letGo, readFile, type StoredFile } from "./descriptors.js";

/** Plain data. One that names a file crosses threads; one that holds bytes would be copied whole. */
export interface Source {
  /** What messages call it. */
  label: string;
  store: StoredFile | Uint8Array;
  offset: number;
  size: number;
  /** Set when the bytes are our own temporary copy, and not the user's file. */
  spooled?: boolean;
  /** Set within a zip's entry whose CRC is yet to be checked. Whoever reads it may add what they have summed. */
  crcPieces?: CrcPiece[];
}

/** The CRC of a range of the store. */
export interface CrcPiece {
  start: number;
  end: number;
  crc: number;
}

function isFile(store: Source["store"]): store is StoredFile {
  return !ArrayBuffer.isView(store);
}

export function memorySource(label: string, bytes: Uint8Array): Source {
  return { label, store: bytes, offset: 0, size: bytes.length };
}

export function slice(source: Source, offset: number, size = source.size - offset): Source {
  return { ...source, offset: source.offset + offset, size };
}

/** For a file that is only ever appended to: what it held when it was opened stays true while it grows. */
export function growing(source: Source): Source {
  return isFile(source.store) ? { ...source, store: { ...source.store, stamp: undefined } } : source;
}

/** All of the file that a source is a range of, with a number that no other opening has. Undefined for memory. */
export function fileUnder(source: Source): { id: number; file: Source } | undefined {
  const { store } = source;
  return isFile(store) ? { id: store.id, file: { ...source, offset: 0, size: store.size } } : undefined;
}

export function bytesOf(view: ArrayBufferView): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

/** `where` carries on from "is cut short". */
export function cutShort(label: string, where = ""): InputError {
  return new InputError(`${label} is cut short${where}.\nWas it still being written or downloaded?`);
}

/** `kind` is what the file should be, such as "zip". */
export function damaged(label: string, kind: string, why: string, hint = "Save or download it again."): InputError {
  return new InputError(`${label} is a damaged ${kind}: ${why}.\n${hint}`);
}

/** Refuses a file that stops before `end`, where `what` ends. */
export function checkReaches({ label, size }: Source, end: number, what: string): void {
  if (end <= size) return;
  const place = Number.isSafeInteger(end) ? `byte ${grouped(end)}` : "an impossible place";
  throw cutShort(label, `: ${what} ends at ${place}, and the file has ${grouped(size)}`);
}

/** `start` is in the store. */
type ReadWatcher = (source: Source, start: number, bytes: Uint8Array) => void;

let watcher: ReadWatcher | undefined;

/** Shows `watch` what `work` reads from files. */
export function watchingReads<Result>(work: () => Result, watch: ReadWatcher): Result {
  watcher = watch;
  try {
    return work();
  } finally {
    watcher = undefined;
  }
}

/** Fills `into` with the bytes at `position`. */
export function readInto(source: Source, position: number, into: Uint8Array): void {
  const { label, store } = source;
  if (position + into.length > source.size) throw cutShort(label);
  const start = source.offset + position;
  if (!isFile(store)) {
    into.set(store.subarray(start, start + into.length));
    return;
  }
  try {
    readFile(store, label, start, into);
  } catch (error) {
    throw systemError(error, `read ${label}`);
  }
  watcher?.(source, start, into);
}

/** `length` bytes at `position`, or as many as there are. */
export function readUpTo(source: Source, position: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(Math.max(Math.min(length, source.size - position), 0));
  if (bytes.length > 0) readInto(source, position, bytes);
  return bytes;
}

export const CHUNK_BYTES = 2 ** 18;

/** Is told of the bytes of a source that have been dealt with. */
export interface Progress {
  advance(source: Source, bytes: number): void;
}

export function* chunksOf(source: Source, progress?: Progress): Generator<Buffer> {
  for (let position = 0; position < source.size; position += CHUNK_BYTES) {
    const chunk = readUpTo(source, position, CHUNK_BYTES);
    progress?.advance(source, chunk.length);
    yield chunk;
  }
}

/** Keeps the source readable until a matching `release`. Whoever opens a file holds it once. */
export function retain(source: Source): Source {
  if (isFile(source.store) && "descriptor" in source.store) hold(source.store.descriptor);
  return source;
}

export function release({ store }: Source): void {
  if (!isFile(store)) return;
  if ("descriptor" in store) letGo(store.descriptor);
  else closeReopened(store.id);
}

export function startsWith(bytes: Buffer, magic: string): boolean {
  return bytes.toString("latin1", 0, magic.length) === magic;
}

/** Whether a worker can read it without its bytes being copied there. */
export function crossesThreads({ store }: Source): boolean {
  return isFile(store);
}
