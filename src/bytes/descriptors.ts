/**
 * The files under sources. Any number may be held at once, with a bounded number of descriptors: past `MOST_KEPT_OPEN`,
 * an input is known by its path, and each thread opens it as it reads.
 */

import { type BigIntStats, closeSync, fstatSync, openSync, readSync, realpathSync } from "node:fs";
import { attempt, errorCode, InputError } from "../support/errors.js";

/** Plain data, which any thread can read by. */
export type StoredFile = ({ descriptor: number } | { path: string }) & {
  /** No other opening has it, whereas a descriptor's number comes again. */
  id: number;
  size: number;
  /** What an input was like when it was opened. Our own temporary files have none. */
  stamp?: string;
};

/** With Node's own and the workers', these stay well under 256, which is macOS's default limit. */
const MOST_KEPT_OPEN = 32;
/** For each thread. A task reads a pair of tensors at most, each perhaps with its scales in another file. */
const MOST_REOPENED = 4;
/** Node reads at most 2 GiB in one call. */
const LARGEST_READ = 2 ** 30;

let openings = 0;
/** How many holders each descriptor has. Only the main thread holds files. */
const holders = new Map<number, number>();
/** The descriptors of files that are known by path, by id, from the least recently read. */
const reopened = new Map<number, number>();

/** The temporary files that are held and that nothing is writing to, each with its size. */
export const spareTemporaries = new Map<number, number>();

export function isCrowded(): boolean {
  return holders.size >= MOST_KEPT_OPEN;
}

export function hold(descriptor: number): void {
  holders.set(descriptor, (holders.get(descriptor) ?? 0) + 1);
}

/** The last holder's call closes it. */
export function letGo(descriptor: number): void {
  const left = (holders.get(descriptor) ?? 1) - 1;
  if (left > 0) {
    holders.set(descriptor, left);
    return;
  }
  holders.delete(descriptor);
  spareTemporaries.delete(descriptor);
  closeSync(descriptor);
}

/** Not the time of the last change of status: renaming a file, or linking to it, leaves its bytes as they were. */
function stampOf({ ino, size, mtimeNs }: BigIntStats): string {
  return `${ino}:${size}:${mtimeNs}`;
}

/** Takes over the descriptor. One that stays open goes on giving the same bytes if the file is replaced or deleted. */
export function inputFile(path: string, descriptor: number, stats: BigIntStats): StoredFile {
  const file = { id: openings++, size: Number(stats.size), stamp: stampOf(stats) };
  if (isCrowded()) {
    closeSync(descriptor);
    return { ...file, path: realpathSync.native(path) };
  }
  hold(descriptor);
  return { ...file, descriptor };
}

/** The first `size` bytes of a temporary file. */
export function temporaryFile(descriptor: number, size: number): StoredFile {
  return { id: openings++, size, descriptor };
}

export function closeReopened(id: number): void {
  const descriptor = reopened.get(id);
  if (descriptor !== undefined) closeSync(descriptor);
  reopened.delete(id);
}

function changed(label: string): InputError {
  return new InputError(`${label} changed while it was being read.\nWait until it is written, or use a copy of it.`);
}

function descriptorOf(file: StoredFile, label: string): number {
  if ("descriptor" in file) return file.descriptor;
  let descriptor = reopened.get(file.id);
  try {
    descriptor ??= openSync(file.path, "r");
  } catch (error) {
    throw errorCode(error) === "ENOENT" ? changed(label) : error;
  }
  reopened.delete(file.id);
  reopened.set(file.id, descriptor);
  if (reopened.size > MOST_REOPENED) closeReopened([...reopened.keys()][0]);
  return descriptor;
}

/** A writer moves the file's time before its bytes, so a look after some reads covers all that they gave. */
function checkUnchanged(file: StoredFile, label: string): void {
  const stats = attempt(`read ${label}`, () => fstatSync(descriptorOf(file, label), { bigint: true }));
  if (stampOf(stats) !== file.stamp) throw changed(label);
}

/** The files that are yet to be looked at, with their labels, while `checkingAfterwards` is at work. */
let unchecked: Map<StoredFile, string> | undefined;

/** For work that takes many reads. Looking at the file after each would take longer than a small one does. */
export function checkingAfterwards<Result>(work: () => Result): Result {
  if (unchecked) return work();
  const read = new Map<StoredFile, string>();
  unchecked = read;
  try {
    return work();
  } finally {
    unchecked = undefined;
    for (const [file, label] of read) checkUnchanged(file, label);
  }
}

function readChecked(file: StoredFile, label: string, position: number, into: Uint8Array): void {
  const descriptor = descriptorOf(file, label);
  for (let filled = 0; filled < into.length; ) {
    const got = readSync(descriptor, into, filled, Math.min(into.length - filled, LARGEST_READ), position + filled);
    if (got === 0) throw changed(label);
    filled += got;
  }
  if (file.stamp === undefined) return;
  if (unchecked) unchecked.set(file, label);
  else checkUnchanged(file, label);
}

const AHEAD_BYTES = 2 ** 16;
const SMALL_READ_BYTES = AHEAD_BYTES / 8;
/** How many small reads in a row start the reading ahead. */
const STREAK = 4;

/** Bytes that were read before they were asked for. */
const ahead = { id: -1, start: 0, end: 0, bytes: new Uint8Array(AHEAD_BYTES) };
let lastEnd = 0;
let streak = 0;

/** Whether `ahead` holds this range, after being filled if that is worth it. */
function isAhead(file: StoredFile, label: string, start: number, end: number): boolean {
  streak = start === lastEnd ? streak + 1 : 0;
  lastEnd = end;
  if (ahead.id === file.id && start >= ahead.start && end <= ahead.end) return true;
  if (streak < STREAK) return false;
  // The read may fail halfway.
  ahead.id = -1;
  ahead.start = start;
  ahead.end = Math.min(start + AHEAD_BYTES, file.size);
  readChecked(file, label, start, ahead.bytes.subarray(0, ahead.end - start));
  ahead.id = file.id;
  return true;
}

/** Small reads that follow one another, as those of many small tensors do, share one system call. */
export function readFile(file: StoredFile, label: string, position: number, into: Uint8Array): void {
  const end = position + into.length;
  const isSmallInput = into.length <= SMALL_READ_BYTES && file.stamp !== undefined && end <= file.size;
  if (isSmallInput && isAhead(file, label, position, end))
    into.set(ahead.bytes.subarray(position - ahead.start, end - ahead.start));
  else readChecked(file, label, position, into);
}
