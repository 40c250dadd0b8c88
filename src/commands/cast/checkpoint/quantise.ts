/** Turns a span of a weight into codes and scales, puts both in their places in a file, and measures what they lose. */

import { writeSync } from "node:fs";
import { tilesOf, tilingFor } from "../../../measure/amax.js";
import { floatsOf, lanesOf, largestOf } from "../../../measure/simd/floats.js";
import { loadKernel } from "../../../measure/simd/kernel.js";
import { findRuns } from "../../../measure/simd/runs.js";
import { beginSpan, takeSums } from "../../../measure/simd/sums.js";
import { type Block, blocksOf, type Span } from "../../../measure/spans.js";
import { emptyTally, type Tally } from "../../../measure/tally.js";
import { defineTask } from "../../../measure/threads/task.js";
import { decode, encode } from "../../../numerics/codes.js";
import { FP32 } from "../../../numerics/formats.js";
import { floorLog2 } from "../../../numerics/powers.js";
import { overflows, roundToGrid } from "../../../numerics/rounder.js";
import { forEachRun } from "../../../numerics/tiling.js";
import type { ScaledCast } from "../../../output/checkpoint/packing.js";
import { attempt } from "../../../support/errors.js";
import type { Dtype } from "../../../tensor/dtypes.js";

/** A file that is being filled in. Descriptors belong to the process, so any thread may write to it. */
export interface OpenFile {
  descriptor: number;
  label: string;
}

interface Quantising {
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

const E8M0_BIAS = 127;

/** A span's packed codes and its scales. */
let output = Buffer.alloc(0);

class Quantiser {
  private readonly tally = emptyTally(1);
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
    this.columns = span.values.shape[1];
    this.firstByte = Math.floor(this.bitOf(span.start) / 8);
    const codeBytes = Math.ceil((this.bitOf(span.start + span.count - 1) + bits) / 8) - this.firstByte;
    const tiling = tilingFor(span.values, scaling);
    const { first, after } = tilesOf(tiling, span.start, span.start + span.count);
    this.tiles = { base: first, first: Infinity, after: 0 };
    // The spare byte takes the empty upper half of the last code's write.
    const bytes = codeBytes + 1 + (after - first) * scaleDtype.bytes;
    if (output.length < bytes) output = Buffer.alloc(bytes);
    this.packed = output.subarray(0, codeBytes + 1).fill(0);
    this.scales = output.subarray(codeBytes + 1, bytes);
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
    const clampsAmax = bytes > 1 && overflows((ideal * cast.format.max) / stored, cast);
    if (clampsAmax && stored < format.max) stored = decode(encode(stored, format) + 1, format);
    this.scales.writeUIntLE(encode(stored, format), at, bytes);
    return Math.fround(stored / globalScale);
  }

  private pack(start: number, count: number): void {
    const { packed, columns } = this;
    const { codes } = loadKernel();
    const bits = this.job.cast.format.storageBits;
    for (let index = 0; index < count; ) {
      const end = Math.min(index + columns - ((start + index) % columns), count);
      let bit = (this.bitOf(start + index) - 8 * this.firstByte) | 0;
      if (bits === 8) {
        packed.set(codes.subarray(index, end), bit >> 3);
        index = end;
      } else if (bits === 4 && bit % 8 === 0) {
        for (; index + 1 < end; index += 2, bit += 8) packed[bit >> 3] = codes[index] | (codes[index + 1] << 4);
      }
      for (; index < end; index++, bit += bits) {
        const shifted = codes[index] << (bit & 7);
        packed[bit >> 3] |= shifted;
        packed[(bit >> 3) + 1] = shifted >> 8;
      }
    }
  }

  private quantiseBlock(block: Block): void {
    const { span, cast } = this.job;
    const floats = floatsOf(block.stored, span.values.dtype);
    const largest = largestOf(floats);
    if (!(largest <= FP32.max)) {
      // The checkpoint is refused, so only the count matters.
      this.tally.nan += floats.filter((value) => !(Math.abs(value) <= FP32.max)).length;
      return;
    }
    this.tally.maxAbs = Math.max(this.tally.maxAbs, largest);
    const tiles = block.tiles[cast.id];
    const runs = findRuns(floats, block.start, tiles);
    const kernel = loadKernel();
    const { runAmaxes, runScales } = kernel;
    kernel.scaleRuns(0, runs);
    let run = 0;
    forEachRun(tiles.tiling, block.start, floats.length, (_from, _to, tile) => {
      // Any scale would do for a tile of zeros. A large one would pass for a coarse step, or set a fused layer's scale.
      runScales[run] = this.storeScale(tile, runAmaxes[run] === 0 ? FP32.minNormal : runScales[run]);
      run++;
    });
    lanesOf(floats).quantiseRuns(0, floats.byteOffset, runs);
    kernel.narrow(floats.length);
    kernel.pack(0, floats.length);
    this.pack(block.start, floats.length);
  }

  run(): Tally {
    const { tally, tiles } = this;
    const { span, cast, file, codesAt, scalesAt, scaleDtype } = this.job;
    const { bytes } = scaleDtype;
    beginSpan([cast], span.tensorAmax);
    for (const block of blocksOf(span, [cast], loadKernel().stored)) this.quantiseBlock(block);
    takeSums(tally);
    tally.count = span.count;
    if (tally.nan > 0) return tally;
    writeAt(file, codesAt + this.firstByte, this.packed.subarray(0, -1));
    const stored = this.scales.subarray((tiles.first - tiles.base) * bytes, (tiles.after - tiles.base) * bytes);
    writeAt(file, scalesAt + tiles.first * bytes, stored);
    return tally;
  }
}

/** The tally has the cast's figures and no histogram. Its `nan` counts all that no code can stand for. */
export const QUANTISE = defineTask("quantise", (job: Quantising): Tally => new Quantiser(job).run());
