/** Small reads that follow one another, as those of many small tensors do, share one system call. */

import { readChecked, type StoredFile } from "./descriptors.js";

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

export function readFile(file: StoredFile, label: string, position: number, into: Uint8Array): void {
  const end = position + into.length;
  const isSmallInput = into.length <= SMALL_READ_BYTES && file.stamp !== undefined && end <= file.size;
  if (isSmallInput && isAhead(file, label, position, end))
    into.set(ahead.bytes.subarray(position - ahead.start, end - ahead.start));
  else readChecked(file, label, position, into);
}
