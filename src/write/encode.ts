/** The bytes of a tensor after a cast. */
import { roundInto } from "../measure/rounded.js";
import { BLOCK_LENGTH, READ_BYTES } from "../measure/simd/kernel.js";
import { type Block, blocksOf, type Span } from "../measure/spans.js";
import type { Cast } from "../numerics/casts.js";
import { encode, signBit } from "../numerics/codes.js";
import { FP32 } from "../numerics/formats.js";
import { isNegative } from "../numerics/powers.js";
import { round } from "../numerics/rounder.js";
import { decodeInto } from "../tensor/decode.js";
import { type Dtype, dtypeOfFormat, FLOAT32, fitsFloat32 } from "../tensor/dtypes.js";

/** A scaled cast gave a value that float32, in which it is written, cannot hold. */
export class Float32Overflow extends Error {}

const CHUNK_BYTES = 2 ** 19;
/** Adding this and taking it away again rounds to the nearest even integer. */
const ROUNDS_TO_INTEGER = 2 ** 52;

/** A cast with no storage type of its own is written as float32. */
export function writtenDtype({ format, scaling }: Cast): Dtype {
  return (scaling ? undefined : dtypeOfFormat(format)) ?? FLOAT32;
}

/** A NaN keeps the sign of what it came from, as in NumPy and ml_dtypes. */
function codeOf(value: number, negative: boolean, cast: Cast): number {
  const result = round(value, cast);
  return encode(result, cast.format) | (Number.isNaN(result) && negative ? signBit(cast.format) : 0);
}

/**
 * Packs float32 values. In the normal range, rounding is integer arithmetic on the bits: add just under half a step,
 * and 1 more to break a tie; drop the low bits; and move the exponent from one bias to the other.
 */
function packSingles(singles: Float32Array, codes: Uint8Array | Uint16Array, cast: Cast): void {
  const { format, rounding, ftz } = cast;
  const words = new Int32Array(singles.buffer, singles.byteOffset, singles.length);
  const dropped = FP32.fractionBits - format.fractionBits;
  const underHalf = rounding === "toward-zero" ? 0 : (1 << (dropped - 1)) - (rounding === "nearest-even" ? 1 : 0);
  const tieToEven = rounding === "nearest-even" ? 1 : 0;
  const rebias = (format.minExponent - FP32.minExponent) << format.fractionBits;
  const lowest = encode(format.minNormal, FP32) | 0;
  const highest = encode(format.max, FP32) | 0;
  const signPlace = format.exponentBits + format.fractionBits;
  const hasPlainSubnormals = rounding === "nearest-even" && !ftz && format.specials !== "fnuz";
  const stepsPerUnit = 1 / format.minSubnormal;
  for (let index = 0; index < words.length; index++) {
    const magnitude = words[index] & 0x7fffffff;
    const sign = (words[index] >>> 31) << signPlace;
    if (magnitude >= lowest && magnitude <= highest) {
      codes[index] = sign | (((magnitude + underHalf + ((magnitude >> dropped) & tieToEven)) >> dropped) - rebias);
    } else if (magnitude < lowest && hasPlainSubnormals) {
      codes[index] = sign | (Math.abs(singles[index]) * stepsPerUnit + ROUNDS_TO_INTEGER - ROUNDS_TO_INTEGER);
    } else codes[index] = codeOf(singles[index], sign !== 0, cast);
  }
}

class Encoder {
  private readonly singles = new Float32Array(BLOCK_LENGTH);
  private readonly doubles = new Float64Array(BLOCK_LENGTH);

  pack({ stored }: Block, from: Dtype, cast: Cast, codes: Uint8Array | Uint16Array): void {
    const { singles, doubles } = this;
    const isSingle = fitsFloat32(from);
    decodeInto(stored, from, isSingle ? singles : doubles);
    if (isSingle) packSingles(singles.subarray(0, codes.length), codes, cast);
    else
      for (let index = 0; index < codes.length; index++)
        codes[index] = codeOf(doubles[index], isNegative(doubles[index]), cast);
  }

  roundToSingles(block: Block, from: Dtype, cast: Cast, results: Float32Array): void {
    const values = this.doubles.subarray(0, results.length);
    decodeInto(block.stored, from, values);
    roundInto(results, values, cast, block);
    if (cast.scaling && results.some((result, index) => !Number.isFinite(result) && Number.isFinite(values[index]))) {
      throw new Float32Overflow();
    }
  }
}

let shared: { encoder: Encoder; read: Uint8Array; chunk: ArrayBuffer } | undefined;

/** Each chunk is valid until the next is asked for. */
export function* encodedChunks(spans: Span[], cast: Cast): Generator<Uint8Array> {
  shared ??= {
    encoder: new Encoder(),
    read: new Uint8Array(READ_BYTES),
    chunk: new ArrayBuffer(CHUNK_BYTES + 4 * BLOCK_LENGTH),
  };
  const { encoder, read, chunk } = shared;
  const { bytes } = writtenDtype(cast);
  let filled = 0;
  for (const span of spans) {
    const from = span.values.dtype;
    for (const block of blocksOf(span, [cast], read)) {
      const count = block.stored.length / from.bytes;
      if (bytes === 4) encoder.roundToSingles(block, from, cast, new Float32Array(chunk, filled, count));
      else encoder.pack(block, from, cast, new (bytes === 2 ? Uint16Array : Uint8Array)(chunk, filled, count));
      filled += count * bytes;
      if (filled < CHUNK_BYTES) continue;
      yield new Uint8Array(chunk, 0, filled);
      filled = 0;
    }
  }
  if (filled > 0) yield new Uint8Array(chunk, 0, filled);
}

/** The tensor's own bytes, little-endian and in logical order. */
export function* storedChunks(spans: Span[]): Generator<Uint8Array> {
  const read = new Uint8Array(Math.min((spans[0]?.count ?? 0) * 8, READ_BYTES));
  for (const span of spans) for (const { stored } of blocksOf(span, [], read)) yield stored;
}
