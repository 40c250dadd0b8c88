/** Turns a span of a weight into codes and scales, puts both in their places in a file, and measures what they lose. */

import { writeSync } from "node:fs";
import { tilesOf, tilingFor } from "../../measure/peaks.js";
import { BLOCK_LENGTH, READ_BYTES } from "../../measure/simd/kernel.js";
import { type Block, blocksOf, type Span } from "../../measure/spans.js";
import { emptyTally, type Tally } from "../../measure/tally.js";
import { defineTask } from "../../measure/threads/task.js";
import { decode, encode } from "../../numerics/codes.js";
import { FP32, isIntegerFormat } from "../../numerics/formats.js";
import { floorLog2, powerOfTwo } from "../../numerics/powers.js";
import { overflows, roundToGrid } from "../../numerics/rounder.js";
import { fillScales, peakOf } from "../../numerics/scaling.js";
import { addSquares } from "../../numerics/square-sum.js";
import { forEachRun } from "../../numerics/tiling.js";
import { attempt } from "../../support/errors.js";
import { decodeInto } from "../../tensor/decode.js";
import type { Dtype } from "../../tensor/dtypes.js";
import { codeTable } from "../../tensor/elements.js";
import type { ScaledCast } from "./packing.js";

/** A file that is being filled in. Descriptors belong to the process, so any thread may write to it. */
export interface OpenFile {
  descriptor: number;
  label: string;
}

export interface Quantising {
  span: Span;
  cast: ScaledCast;
  scaleDtype: Dtype;
  /** What NVFP4's block scales are divided by. Otherwise 1. */
  globalScale: number;
  /** It is already at its full length, so what pads a row of codes is zero. */
  file: OpenFile;
  codesAt: number;
  rowBytes: number;
  scalesAt: number;
}

export function writeAt({ descriptor, label }: OpenFile, position: number, bytes: Uint8Array): void {
  attempt(`write ${label}`, () => {
    for (let done = 0; done < bytes.length; )
      done += writeSync(descriptor, bytes, done, bytes.length - done, position + done);
  });
}

/** Adding this and taking it away again rounds to the nearest even integer. */
const ROUNDS_TO_INTEGER = 2 ** 52;
const E8M0_BIAS = 127;
const double = new Float64Array(1);
const doubleWords = new Int32Array(double.buffer);

class Buffers {
  readonly read = new Uint8Array(READ_BYTES);
  readonly values = new Float64Array(BLOCK_LENGTH);
  readonly idealScales = new Float64Array(BLOCK_LENGTH);
  readonly codes = new Uint8Array(BLOCK_LENGTH);
  /** A span's packed codes and its scales. */
  output = Buffer.alloc(0);
}

let reused: Buffers | undefined;

class Quantiser {
  private readonly tally = emptyTally(1);
  /** Weights are within float32's range, where plain sums of squares neither overflow nor vanish. */
  private readonly sums = { energy: 0, error: 0, flushedError: 0 };
  private readonly buffers: Buffers;
  /** The magnitude of each code. */
  private readonly table: Float32Array;
  private readonly columns: number;
  private readonly firstByte: number;
  private readonly packed: Buffer;
  private readonly scales: Buffer;
  /** The tiles whose scales have been stored. The buffer starts at the first tile of the span's first row. */
  private readonly tiles: { base: number; first: number; after: number };

  constructor(private readonly job: Quantising) {
    const { span, cast, scaleDtype } = job;
    const { format, scaling } = cast;
    const bits = format.storageBits;
    this.table = codeTable({ bits, meaning: isIntegerFormat(format) ? "signed" : format }, "values");
    this.columns = span.values.shape[1];
    this.firstByte = Math.floor(this.bitOf(span.start) / 8);
    const codeBytes = Math.ceil((this.bitOf(span.start + span.count - 1) + bits) / 8) - this.firstByte;
    const tiling = tilingFor(span.values, scaling);
    const { first, after } = tilesOf(tiling, span.start, span.start + span.count);
    this.tiles = { base: first, first: Infinity, after: 0 };
    // The spare byte takes the empty upper half of the last code's write.
    const bytes = codeBytes + 1 + (after - first) * scaleDtype.bytes;
    reused ??= new Buffers();
    if (reused.output.length < bytes) reused.output = Buffer.alloc(bytes);
    this.buffers = reused;
    this.packed = reused.output.subarray(0, codeBytes + 1).fill(0);
    this.scales = reused.output.subarray(codeBytes + 1, bytes);
  }

  private bitOf(position: number): number {
    const { rowBytes, cast } = this.job;
    return 8 * rowBytes * Math.floor(position / this.columns) + (position % this.columns) * cast.format.storageBits;
  }

  /** Stores a tile's scale in the checkpoint's type for it, and gives the scale that a reader will then find. */
  private storeScale(tile: number, ideal: number): number {
    const { cast, scaleDtype, globalScale } = this.job;
    const { format, bytes } = scaleDtype;
    const { tiles } = this;
    tiles.first = Math.min(tiles.first, tile);
    tiles.after = Math.max(tiles.after, tile + 1);
    const at = (tile - tiles.base) * bytes;
    if (!format) {
      this.scales[at] = floorLog2(ideal) + E8M0_BIAS;
      return ideal;
    }
    let stored = roundToGrid(ideal * globalScale, format, "nearest-even");
    stored = Math.min(Math.max(stored, format.minSubnormal), format.max);
    // A subnormal FP16 scale is coarse, and rounding it down could clamp the largest values by far.
    const clampsPeak = bytes > 1 && overflows((ideal * cast.format.max) / stored, cast);
    if (clampsPeak && stored < format.max) stored = decode(encode(stored, format) + 1, format);
    this.scales.writeUIntLE(encode(stored, format), at, bytes);
    return Math.fround(stored / globalScale);
  }

  /**
   * A code counts the steps from zero. Each octave above the subnormals adds a full set of fractions, and a hidden bit
   * that rounding carries lands in the exponent by itself. Integers are all in the lowest octave.
   */
  private quantiseRun(from: number, to: number, scale: number): void {
    const { table, tally, sums } = this;
    const { values, codes } = this.buffers;
    const { format, rounding, ftz } = this.job.cast;
    const { minExponent, fractionBits } = format;
    const isInteger = isIntegerFormat(format);
    const signBit = table.length >> 1;
    const largestCode = format.specials === "fn" ? signBit - 2 : signBit - 1;
    const leastNormalCode = isInteger ? 1 : 1 << fractionBits;
    const isToEven = rounding === "nearest-even";
    const bias = rounding === "nearest-away" ? 0.5 : 0;
    const result = tally.casts[0];
    let { energy, error, flushedError } = sums;
    let { relativeSum, relativeMax } = result;
    let nonzero = 0;
    for (let index = from; index < to; index++) {
      const value = values[index];
      const magnitude = Math.abs(value);
      if (!(magnitude > 0 && magnitude <= FP32.max)) {
        codes[index] = isInteger ? signBit : 0;
        if (magnitude !== 0) tally.nan++;
        continue;
      }
      const quotient = magnitude / scale;
      double[0] = quotient;
      const exponent = Math.max((doubleWords[1] >> 20) - 1023, minExponent);
      const steps = quotient * powerOfTwo(fractionBits - exponent);
      const whole = isToEven ? steps + ROUNDS_TO_INTEGER - ROUNDS_TO_INTEGER : Math.floor(steps + bias);
      let code = ((exponent - minExponent) << fractionBits) + (whole | 0);
      const energyHere = magnitude * magnitude;
      const flushes = code < leastNormalCode;
      if (code > largestCode) {
        result.overflow++;
        code = largestCode;
      } else if (flushes) {
        if (code === 0) result.underflow++;
        else result.subnormal++;
        if (ftz) code = 0;
      }
      const loss = Math.abs(Math.fround(table[code] * scale) - magnitude);
      const relative = loss / magnitude;
      nonzero++;
      energy += energyHere;
      error += loss * loss;
      flushedError += flushes ? energyHere : loss * loss;
      relativeSum += relative;
      if (relative > relativeMax) relativeMax = relative;
      const negative = Number(value < 0);
      codes[index] = isInteger ? signBit + code - 2 * negative * code : code + negative * signBit;
    }
    tally.nonzero += nonzero;
    sums.energy = energy;
    sums.error = error;
    sums.flushedError = flushedError;
    result.relativeSum = relativeSum;
    result.relativeMax = relativeMax;
  }

  private pack(start: number, count: number): void {
    const { packed, columns } = this;
    const { codes } = this.buffers;
    const bits = this.job.cast.format.storageBits;
    for (let index = 0; index < count; ) {
      const end = Math.min(index + columns - ((start + index) % columns), count);
      for (let bit = (this.bitOf(start + index) - 8 * this.firstByte) | 0; index < end; index++, bit += bits) {
        const shifted = codes[index] << (bit & 7);
        packed[bit >> 3] |= shifted;
        packed[(bit >> 3) + 1] = shifted >> 8;
      }
    }
  }

  private quantiseBlock(block: Block): void {
    const { span, cast } = this.job;
    const { dtype } = span.values;
    const { values, idealScales } = this.buffers;
    const length = block.stored.length / dtype.bytes;
    decodeInto(block.stored, dtype, values);
    fillScales(idealScales, values.subarray(0, length), cast, block, 1);
    const { tiling, known } = block.tiles[cast.id];
    forEachRun(tiling, block.start, length, (from, to, tile) => {
      // Any scale would do for a tile of zeros. A large one would pass for a coarse step, or set a fused layer's scale.
      const isEmpty =
        idealScales[from] === 1 && (known ? known.peaks[tile - known.first] : peakOf(values, from, to)) === 0;
      this.quantiseRun(from, to, this.storeScale(tile, isEmpty ? FP32.minNormal : idealScales[from]));
    });
    this.tally.maxAbs = Math.max(this.tally.maxAbs, peakOf(values, 0, length));
    this.pack(block.start, length);
  }

  run(): Tally {
    const { tally, sums, tiles } = this;
    const { span, cast, file, codesAt, scalesAt, scaleDtype } = this.job;
    const { bytes } = scaleDtype;
    for (const block of blocksOf(span, [cast], this.buffers.read)) this.quantiseBlock(block);
    writeAt(file, codesAt + this.firstByte, this.packed.subarray(0, -1));
    writeAt(
      file,
      scalesAt + tiles.first * bytes,
      this.scales.subarray((tiles.first - tiles.base) * bytes, (tiles.after - tiles.base) * bytes),
    );
    tally.count = span.count;
    addSquares(tally.energy, Math.sqrt(sums.energy), 1);
    addSquares(tally.casts[0].error, Math.sqrt(sums.error), 1);
    addSquares(tally.casts[0].flushedError, Math.sqrt(sums.flushedError), 1);
    return tally;
  }
}

/** The tally has the cast's figures and no histogram. Its `nan` counts all that no code can stand for. */
export const QUANTISE = defineTask("quantise", (job: Quantising): Tally => new Quantiser(job).run());
