/** Writes a stream of small pieces in few system calls. */
import { fdatasync, write } from "node:fs";
import { promisify } from "node:util";

type Chunk = string | Uint8Array;
/** A chunk's bytes may be reused once the next is asked for. */
export type Write = (chunks: Iterable<Chunk> | AsyncIterable<Chunk>) => Promise<void>;

const TEXT_BATCH = 2 ** 16;
const BUFFER_BYTES = 2 ** 21;
/** The disk is set to work after each so many bytes, so that the sync at the end has little left to wait for. */
const SYNC_BYTES = 2 ** 25;
/** How long a slow producer may go on before a signal gets its turn. */
const TURN_MS = 50;

/** Joins small texts, so that each write is worth its system call. */
export function* batched<T extends Chunk>(chunks: Iterable<T>): Generator<T | string> {
  let text = "";
  for (const chunk of chunks) {
    if (typeof chunk === "string") text += chunk;
    if (text !== "" && (typeof chunk !== "string" || text.length >= TEXT_BATCH)) {
      yield text;
      text = "";
    }
    if (typeof chunk !== "string") yield chunk;
  }
  if (text !== "") yield text;
}

/** Fills one buffer while the other is being written, so that the disk and the producer work at once. */
export function writerTo(descriptor: number): Write {
  const writeOut = async (bytes: Uint8Array): Promise<void> => {
    for (let written = 0; written < bytes.length; )
      written += (await promisify(write)(descriptor, bytes, written)).bytesWritten;
  };
  return async (chunks) => {
    let buffer = Buffer.allocUnsafe(BUFFER_BYTES);
    let spare = Buffer.allocUnsafe(BUFFER_BYTES);
    let filled = 0;
    let flushedAt = Date.now();
    let writing = Promise.resolve();
    let unsynced = 0;
    let syncing: Promise<void> | undefined;
    const start = async (bytes: Uint8Array): Promise<void> => {
      await writing;
      if (unsynced >= SYNC_BYTES && !syncing) {
        unsynced = 0;
        // The system reports a failure only once, so one that failed stays here until the end.
        syncing = promisify(fdatasync)(descriptor).then(() => {
          syncing = undefined;
        });
        syncing.catch(() => {});
      }
      unsynced += bytes.length;
      writing = writeOut(bytes);
      writing.catch(() => {});
    };
    const flush = async (): Promise<void> => {
      await start(buffer.subarray(0, filled));
      [buffer, spare] = [spare, buffer];
      filled = 0;
      flushedAt = Date.now();
    };
    try {
      for await (const chunk of Symbol.iterator in chunks ? batched(chunks) : chunks) {
        // A UTF-16 unit takes at most 3 bytes.
        const mostBytes = typeof chunk === "string" ? 3 * chunk.length : chunk.length;
        const isLarge = mostBytes >= BUFFER_BYTES / 2;
        if (isLarge || filled + mostBytes > BUFFER_BYTES || Date.now() - flushedAt > TURN_MS) await flush();
        if (isLarge) {
          // Copying it, from shared memory above all, would take longer than waiting for it.
          await start(typeof chunk === "string" ? Buffer.from(chunk) : chunk);
          await writing;
        } else if (typeof chunk === "string") filled += buffer.write(chunk, filled);
        else {
          buffer.set(chunk, filled);
          filled += chunk.length;
        }
      }
      await flush();
    } finally {
      await writing.finally(() => syncing);
    }
  };
}
