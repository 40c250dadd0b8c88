/** The peaks that scales depend on, where they lie outside the block at hand. A peak is a largest finite magnitude. */

import { bfloat16At } from "../numerics/codes.js";
import type { Scaling } from "../numerics/formats.js";
import type { TilePeaks } from "../numerics/scaling.js";
import { forEachRun, type Tiling, tileAt, tilingOf, wholeBands } from "../numerics/tiling.js";
import { BFLOAT16, type Dtype, numbersPerElement } from "../tensor/dtypes.js";
import type { Values } from "../tensor/values.js";
import { floatsOf } from "./simd/floats.js";
import { BLOCK_LENGTH, loadKernel, READ_BYTES } from "./simd/kernel.js";
import { findRuns } from "./simd/runs.js";

/** Fills `into` with a tensor's numbers from `start` on. */
export type Read = (start: number, into: Uint8Array) => void;

export function tilingFor({ shape, dtype }: Values, scaling: Scaling): Tiling {
  return tilingOf(shape, numbersPerElement(dtype), scaling);
}

/** The numbers of the first tile, and of the one after the last, among those that a range may touch. */
export function tilesOf(tiling: Tiling, start: number, end: number): { first: number; after: number } {
  const bands = wholeBands(tiling, start, end);
  return { first: tileAt(tiling, bands.start), after: tileAt(tiling, bands.end - 1) + 1 };
}

/** Each tile's peak among the numbers from `start` to `end`. */
export function findPeaks(read: Read, dtype: Dtype, tiling: Tiling, start: number, end: number): TilePeaks {
  const { bytes } = dtype;
  const { first, after } = tilesOf(tiling, start, end);
  const peaks = new Float64Array(after - first);
  const { ahead, runPeaks, peakOfBfloat16 } = loadKernel();
  let run = 0;
  const raise = (_from: number, _to: number, tile: number): void => {
    peaks[tile - first] = Math.max(peaks[tile - first], runPeaks[run++]);
  };
  for (let position = start; position < end; position += READ_BYTES / bytes) {
    const piece = ahead.subarray(0, Math.min((end - position) * bytes, READ_BYTES));
    read(position, piece);
    if (peaks.length === 1 && dtype.name === BFLOAT16.name) {
      peaks[0] = Math.max(peaks[0], bfloat16At(peakOfBfloat16(piece.byteOffset, piece.length)));
      continue;
    }
    for (let at = 0; at < piece.length; at += BLOCK_LENGTH * bytes) {
      const floats = floatsOf(piece.subarray(at, at + BLOCK_LENGTH * bytes), dtype);
      findRuns(floats, position + at / bytes, { tiling });
      run = 0;
      forEachRun(tiling, position + at / bytes, floats.length, raise);
    }
  }
  return { first, peaks };
}
