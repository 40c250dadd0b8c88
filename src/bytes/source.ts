/** The one byte source under every reader: a range of an open file, or of memory. */
import { closeSync, readSync } from "node:fs";
import { InputError, systemError } from "../support/errors.js";

/** Plain data. One that holds a file descriptor crosses threads; one that holds bytes would be copied whole. */
export interface Source {
  /** What messages call it. */
  label: string;
  store: number | Uint8Array;
  offset: number;
  size: number;
  /** Set when the bytes are our own temporary copy, and not the user's file. */
  spooled?: boolean;
}

/** Node reads at most 2 GiB in one call. */
const LARGEST_READ = 2 ** 30;

export function memorySource(label: string, bytes: Uint8Array): Source {
  return { label, store: bytes, offset: 0, size: bytes.length };
}

export function slice(source: Source, offset: number, size = source.size - offset): Source {
  return { ...source, offset: source.offset + offset, size };
}

export function bytesOf(view: ArrayBufferView): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

/** Fills `into` with the bytes at `position`. */
export function readInto(source: Source, position: number, into: Uint8Array): void {
  const { label, store } = source;
  if (position + into.length > source.size) throw new InputError(`${label} is cut short.\nWas it still being written?`);
  const start = source.offset + position;
  if (typeof store !== "number") {
    into.set(store.subarray(start, start + into.length));
    return;
  }
  try {
    for (let filled = 0; filled < into.length; ) {
      const got = readSync(store, into, filled, Math.min(into.length - filled, LARGEST_READ), start + filled);
      if (got === 0) throw new InputError(`${label} became shorter while it was being read.\nIs it being rewritten?`);
      filled += got;
    }
  } catch (error) {
    throw systemError(error, `read ${label}`);
  }
}

/** `length` bytes at `position`, or as many as there are. */
export function readUpTo(source: Source, position: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(Math.max(Math.min(length, source.size - position), 0));
  if (bytes.length > 0) readInto(source, position, bytes);
  return bytes;
}

export const CHUNK_BYTES = 2 ** 18;

export function* chunksOf(source: Source): Generator<Buffer> {
  for (let position = 0; position < source.size; position += CHUNK_BYTES) yield readUpTo(source, position, CHUNK_BYTES);
}

/** How many holders each open descriptor has besides the one that opened it. */
const extraHolders = new Map<number, number>();

/** Keeps the source's file open until a matching `release`. Whoever opens a file holds it once. */
export function retain({ store }: Source): void {
  if (typeof store === "number") extraHolders.set(store, (extraHolders.get(store) ?? 0) + 1);
}

export function release({ store }: Pick<Source, "store">): void {
  if (typeof store !== "number") return;
  const holders = extraHolders.get(store) ?? 0;
  if (holders > 1) extraHolders.set(store, holders - 1);
  else if (holders === 1) extraHolders.delete(store);
  else closeSync(store);
}

export function startsWith(bytes: Buffer, magic: string): boolean {
  return bytes.toString("latin1", 0, magic.length) === magic;
}

/** Is told of the bytes of a source that have been dealt with. */
export interface Progress {
  advance(source: Source, bytes: number): void;
}

/** Whether a worker can read it without its bytes being copied there. */
export function crossesThreads({ store }: Source): boolean {
  return typeof store === "number";
}
