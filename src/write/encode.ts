/** The bytes of a tensor after a cast. */
import { type Floats, floatsOf, largestOf } from "../measure/simd/floats.js";
import { BLOCK_LENGTH, loadKernel, READ_BYTES } from "../measure/simd/kernel.js";
import { roundBlock } from "../measure/simd/rounding.js";
import { type Block, blocksOf, type Span } from "../measure/spans.js";
import type { Cast } from "../numerics/casts.js";
import { encode, signBit } from "../numerics/codes.js";
import { FP32 } from "../numerics/formats.js";
import { round } from "../numerics/rounder.js";
import { type Dtype, dtypeOfFormat, FLOAT32 } from "../tensor/dtypes.js";

/** A scaled cast gave a value that float32, in which it is written, cannot hold. */
export class Float32Overflow extends Error {}

const CHUNK_BYTES = 2 ** 19;
/** Rounding at most doubles a value, so up to here the result is within float32. */
const SAFE_WHEN_SCALED = FP32.max / 2;

/** A cast with no storage type of its own is written as float32. */
export function writtenDtype({ format, scaling }: Cast): Dtype {
  return (scaling ? undefined : dtypeOfFormat(format)) ?? FLOAT32;
}

/** A NaN keeps the sign of what it came from, as in NumPy and ml_dtypes. */
function codeOf(value: number, negative: boolean, cast: Cast): number {
  const result = round(value, cast);
  return encode(result, cast.format) | (Number.isNaN(result) && negative ? signBit(cast.format) : 0);
}

/** The kernel leaves NaN, Inf and overflows that are not clamped to the scalar rounder. */
function mendSpecials(floats: Floats, cast: Cast, written: Uint8Array): void {
  const { buffer, byteOffset } = written;
  const bytes = written.length / floats.length;
  const singles = new Float32Array(buffer, byteOffset, written.length >> 2);
  const codes = bytes === 2 ? new Uint16Array(buffer, byteOffset, floats.length) : written;
  // A NaN need not keep its sign on the way through a JavaScript number.
  const signs = new Int8Array(floats.buffer, floats.byteOffset + floats.BYTES_PER_ELEMENT - 1);
  const largest = cast.scaling ? Number.MAX_VALUE : cast.format.max;
  for (let index = 0; index < floats.length; index++) {
    const value = floats[index];
    if (Math.abs(value) <= largest) {
      if (cast.scaling && !Number.isFinite(singles[index])) throw new Float32Overflow();
    } else if (bytes === 4) singles[index] = cast.scaling ? value : round(value, cast);
    else codes[index] = codeOf(value, signs[index * floats.BYTES_PER_ELEMENT] < 0, cast);
  }
}

/** The result lies in the kernel's memory. */
function encodeBlock(block: Block, from: Dtype, cast: Cast): Uint8Array {
  const kernel = loadKernel();
  const { format } = cast;
  const { bytes } = writtenDtype(cast);
  const floats = floatsOf(block.stored, from);
  const written = kernel.codes.subarray(0, floats.length * bytes);
  const isOrdinary = largestOf(floats) <= (cast.scaling ? SAFE_WHEN_SCALED : format.max);
  roundBlock(floats, cast, block);
  kernel.narrow(floats.length);
  if (bytes < 4) kernel.pack(floats.length, bytes, format.fractionBits, format.minNormal);
  if (!isOrdinary) mendSpecials(floats, cast, written);
  return written;
}

let shared: { read: Uint8Array; chunk: Uint8Array } | undefined;

/** Each chunk is valid until the next is asked for. */
export function* encodedChunks(spans: Span[], cast: Cast): Generator<Uint8Array> {
  // Other work may use the kernel while this waits, so nothing stays in its memory.
  shared ??= { read: new Uint8Array(READ_BYTES), chunk: new Uint8Array(CHUNK_BYTES + 4 * BLOCK_LENGTH) };
  const { read, chunk } = shared;
  let filled = 0;
  for (const span of spans) {
    for (const block of blocksOf(span, [cast], read)) {
      const written = encodeBlock(block, span.values.dtype, cast);
      chunk.set(written, filled);
      filled += written.length;
      if (filled < CHUNK_BYTES) continue;
      yield chunk.subarray(0, filled);
      filled = 0;
    }
  }
  if (filled > 0) yield chunk.subarray(0, filled);
}

/** The tensor's own bytes, little-endian and in logical order. */
export function* storedChunks(spans: Span[]): Generator<Uint8Array> {
  const read = new Uint8Array(Math.min((spans[0]?.count ?? 0) * 8, READ_BYTES));
  for (const span of spans) for (const { stored } of blocksOf(span, [], read)) yield stored;
}
