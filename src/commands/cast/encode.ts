/** The bytes of a tensor after a cast. */

import { spansWithAmaxes } from "../../measure/amax-passes.js";
import { type Floats, floatsOf, largestOf } from "../../measure/simd/floats.js";
import { loadKernel } from "../../measure/simd/kernel.js";
import { roundBlock } from "../../measure/simd/runs.js";
import { beginSpan } from "../../measure/simd/sums.js";
import { type Block, blocksOf, cutSpan, type Span } from "../../measure/spans.js";
import { defineTask } from "../../measure/threads/task.js";
import type { Threads } from "../../measure/threads/threads.js";
import type { Cast } from "../../numerics/casts.js";
import { encode, signBit } from "../../numerics/codes.js";
import { FP32 } from "../../numerics/formats.js";
import { round } from "../../numerics/rounder.js";
import type { Written } from "../../output/checkpoint/packing.js";
import { type Dtype, writtenDtype } from "../../tensor/dtypes.js";
import { isStrided, readPieces } from "../../tensor/values.js";

/** A scaled cast gave a value that float32, in which it is written, cannot hold. */
export class Float32Overflow extends Error {}

/** The values in one task. A strided tensor is gathered much faster in long pieces. */
const PIECE = 2 ** 19;
const LONGEST_PIECE = 2 ** 21;
/** The values that may wait to be written. */
const MOST_AHEAD = 2 ** 22;
/** Rounding at most doubles a value, so up to here the result is within float32. */
const SAFE_WHEN_SCALED = FP32.max / 2;

/** A NaN keeps the sign of what it came from, as in NumPy and ml_dtypes. */
function codeOf(value: number, negative: boolean, cast: Cast): number {
  const result = round(value, cast);
  return encode(result, cast.format) | (Number.isNaN(result) && negative ? signBit(cast.format) : 0);
}

/** The kernel leaves NaN, Inf and overflows that are not clamped to the scalar rounder. False if float32 overflowed. */
function mendSpecials(floats: Floats, cast: Cast, written: Uint8Array): boolean {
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
      if (cast.scaling && !Number.isFinite(singles[index])) return false;
    } else if (bytes === 4) singles[index] = cast.scaling ? value : round(value, cast);
    else codes[index] = codeOf(value, signs[index * floats.BYTES_PER_ELEMENT] < 0, cast);
  }
  return true;
}

/** The result lies in the kernel's memory. There is none if float32 overflowed. */
function encodeBlock(block: Block, from: Dtype, cast: Cast): Uint8Array | undefined {
  const kernel = loadKernel();
  const { format } = cast;
  const { bytes } = writtenDtype(cast);
  const floats = floatsOf(block.stored, from);
  const written = kernel.codes.subarray(0, floats.length * bytes);
  const isOrdinary = largestOf(floats) <= (cast.scaling ? SAFE_WHEN_SCALED : format.max);
  roundBlock(floats, cast, 0, block);
  kernel.narrow(floats.length);
  if (bytes < 4) kernel.pack(0, floats.length);
  return isOrdinary || mendSpecials(floats, cast, written) ? written : undefined;
}

/** Fills `into` with the bytes of a span after the cast. False if float32 cannot hold one of its values. */
function encodeSpan({ span, cast, into }: { span: Span; cast: Cast; into: Uint8Array }): boolean {
  let filled = 0;
  beginSpan([cast], span.tensorAmax);
  for (const block of blocksOf(span, [cast], loadKernel().stored)) {
    const written = encodeBlock(block, span.values.dtype, cast);
    if (!written) return false;
    into.set(written, filled);
    filled += written.length;
  }
  return true;
}

export const ENCODE_SPAN = defineTask("encode", encodeSpan);

/** Shared memory is slow to be collected, so it is kept for the next tensor. */
const spareBuffers: SharedArrayBuffer[] = [];

/**
 * A tensor's bytes under its cast, or as stored, in logical order. The threads work ahead of what has been taken.
 * Each chunk is valid until the next is asked for, whatever else this thread reads meanwhile.
 */
export async function* chunksOf(
  { source, cast }: Written,
  threads: Threads,
  amax?: number,
): AsyncGenerator<Uint8Array> {
  const { values } = source;
  const length = isStrided(values) ? LONGEST_PIECE : PIECE;
  if (!cast) return yield* readPieces(values, length);
  const { bytes } = writtenDtype(cast);
  const ahead: { into: Uint8Array<SharedArrayBuffer>; result: boolean | Promise<boolean> }[] = [];
  async function* giveOldest(): AsyncGenerator<Uint8Array> {
    const [{ into, result }] = ahead.splice(0, 1);
    if (!(await result)) throw new Float32Overflow();
    yield into;
    spareBuffers.push(into.buffer);
  }
  const spans = await spansWithAmaxes(values, [cast], threads, amax);
  for (const span of spans.flatMap((whole) => cutSpan(whole, [cast], length))) {
    // Untouched pages cost nothing.
    const buffer = spareBuffers.pop() ?? new SharedArrayBuffer(4 * LONGEST_PIECE);
    const into = new Uint8Array(buffer, 0, span.count * bytes);
    const { result } = await threads.submit(ENCODE_SPAN, { span, cast, into }, [values], span.count);
    ahead.push({ into, result });
    while (ahead.length * length >= MOST_AHEAD || typeof ahead[0]?.result === "boolean") yield* giveOldest();
  }
  while (ahead.length > 0) yield* giveOldest();
}
