/** Inflating: of gzipped files, and of zip entries. */

import { pipeline } from "node:stream";
import { constants, createGunzip, gunzipSync, inflateRawSync } from "node:zlib";
import { errorCode, InputError, messageOf } from "../support/errors.js";
import { CHUNK_BYTES, chunksOf, cutShort, memorySource, type Progress, readUpTo, type Source } from "./source.js";
import { SMALL_BYTES, spool } from "./spool.js";

/** The magic, "deflate", no flags, no time, no extra flags, unknown system. */
const GZIP_HEADER = Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff]);
/** The CRC, and the size. */
const TRAILER_BYTES = 8;
/** Deflate expands at most 1032 times, so this bounds what a peek allocates. */
const PEEK_BYTES = 1024;

function corrupt(label: string, why = "it inflates past its declared size"): InputError {
  return new InputError(`${label} is corrupt: its compressed data is damaged (${why}).\nSave or download it again.`);
}

function inflateError(label: string, error: unknown): unknown {
  const code = errorCode(error) ?? "";
  if (code === "Z_BUF_ERROR") return cutShort(label, " in its compressed data");
  if (code === "ERR_BUFFER_TOO_LARGE") return corrupt(label);
  return code.startsWith("Z_") ? corrupt(label, messageOf(error)) : error;
}

async function* inflated(label: string, chunks: Iterable<Buffer>, mostBytes: number): AsyncGenerator<Buffer> {
  // Any failure also ends the output, and is met in reading that.
  const output = pipeline(chunks, createGunzip({ chunkSize: CHUNK_BYTES }), () => {});
  let size = 0;
  try {
    for await (const chunk of output) {
      size += chunk.length;
      if (size > mostBytes) throw corrupt(label);
      yield chunk;
    }
  } catch (error) {
    throw inflateError(label, error);
  }
}

export function gunzip(source: Source, context: Progress): Promise<Source> {
  return spool(source.label, inflated(source.label, chunksOf(source, context), Infinity));
}

/** Inflates raw deflate data. Dressing it as a gzip stream has zlib check the CRC and the size. */
export async function inflateChecked(source: Source, crc: number, size: number, context: Progress): Promise<Source> {
  const trailer = Buffer.alloc(TRAILER_BYTES);
  trailer.writeUInt32LE(crc, 0);
  trailer.writeUInt32LE(size % 2 ** 32, 4);
  function* dressed(): Generator<Buffer> {
    yield GZIP_HEADER;
    yield* chunksOf(source, context);
    yield trailer;
  }
  if (Math.max(size, source.size) > SMALL_BYTES) return spool(source.label, inflated(source.label, dressed(), size));
  try {
    const options = { maxOutputLength: size + 1, chunkSize: Math.max(size + 1, constants.Z_MIN_CHUNK) };
    return { ...memorySource(source.label, gunzipSync(Buffer.concat([...dressed()]), options)), spooled: true };
  } catch (error) {
    throw inflateError(source.label, error);
  }
}

/** The first bytes that compressed data holds, or none if it is damaged. */
export function peekInflated(source: Source, wrapper: "gzip" | "none"): Buffer {
  const inflate = wrapper === "gzip" ? gunzipSync : inflateRawSync;
  try {
    return inflate(readUpTo(source, 0, PEEK_BYTES), { finishFlush: constants.Z_SYNC_FLUSH });
  } catch {
    return Buffer.alloc(0);
  }
}
