/** The amaxes that scales depend on, where they lie outside the block at hand. An amax is a largest finite magnitude. */

import { bfloat16At } from "../numerics/codes.js";
import type { Scaling } from "../numerics/formats.js";
import type { TileAmaxes } from "../numerics/scaling.js";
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

/** Each tile's amax among the numbers from `start` to `end`. */
export function findAmaxes(read: Read, dtype: Dtype, tiling: Tiling, start: number, end: number): TileAmaxes {
  const { bytes } = dtype;
  const { first, after } = tilesOf(tiling, start, end);
  const amaxes = new Float64Array(after - first);
  const { ahead, runAmaxes, amaxOfBfloat16 } = loadKernel();
  let run = 0;
  const raise = (_from: number, _to: number, tile: number): void => {
    amaxes[tile - first] = Math.max(amaxes[tile - first], runAmaxes[run++]);
  };
  for (let position = start; position < end; position += READ_BYTES / bytes) {
    const piece = ahead.subarray(0, Math.min((end - position) * bytes, READ_BYTES));
    read(position, piece);
    if (amaxes.length === 1 && dtype.name === BFLOAT16.name) {
      amaxes[0] = Math.max(amaxes[0], bfloat16At(amaxOfBfloat16(piece.byteOffset, piece.length)));
      continue;
    }
    for (let at = 0; at < piece.length; at += BLOCK_LENGTH * bytes) {
      const floats = floatsOf(piece.subarray(at, at + BLOCK_LENGTH * bytes), dtype);
      findRuns(floats, position + at / bytes, { tiling });
      run = 0;
      forEachRun(tiling, position + at / bytes, floats.length, raise);
    }
  }
  return { first, amaxes };
}
