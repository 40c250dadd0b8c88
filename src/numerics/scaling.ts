/** The scales of the scaled casts. */

import type { Cast } from "./casts.js";
import type { Format } from "./formats.js";
import { floorLog2, powerOfTwo } from "./powers.js";
import { roundToGrid } from "./rounder.js";
import { forEachRun, type Tiling, tileCount, tilingOf } from "./tiling.js";

/** The range of E8M0, in which MX scales are stored. */
const MX_EXPONENT_LIMIT = 127;

/** The amaxes of the tiles from number `first` on. A tile's amax is its largest finite magnitude. */
export interface TileAmaxes {
  first: number;
  amaxes: Float64Array;
}

/** How a cast divides a tensor. The amaxes are given unless the values at hand are whole groups, which show their own. */
export interface Tiles {
  tiling: Tiling;
  known?: TileAmaxes;
}

/** What a run of values cannot tell about its own scales. */
export interface ScaleContext {
  /** Where it starts in the tensor. */
  start: number;
  tensorAmax: number;
  /** By the id of each scaled cast. */
  tiles: Record<string, Tiles>;
}

export function isPerTensor({ scaling }: Cast): boolean {
  return scaling?.rows === Infinity;
}

export function isPerRow({ scaling }: Cast): boolean {
  return scaling?.rows === 1 && scaling.columns === Infinity;
}

/**
 * What a tensor takes in a cast. Every scale counts but the one for a whole tensor, which is as small a matter as its
 * name. `parts` is the count of numbers in an element.
 */
export function bitsOf(cast: Cast, shape: readonly number[], parts: number): number {
  const { format, scaling } = cast;
  const count = shape.reduce((length, size) => length * size, parts);
  const scaleBits =
    scaling && !isPerTensor(cast) ? scaling.scaleBits * tileCount(tilingOf(shape, parts, scaling), count) : 0;
  return format.storageBits * count + scaleBits;
}

export function needsTensorAmax(cast: Cast): boolean {
  return isPerTensor(cast) || Boolean(cast.scaling?.scaleFormat);
}

function mxScale(amax: number, { format, scaling }: Cast): number {
  let exponent = floorLog2(amax) - format.maxExponent;
  if (scaling?.rule === "octave-up" && amax > format.max * powerOfTwo(exponent)) exponent++;
  return powerOfTwo(Math.min(Math.max(exponent, -MX_EXPONENT_LIMIT), MX_EXPONENT_LIMIT));
}

/** The outer of two scales, under which the tensor's amax needs the largest inner one. */
function tensorScaleOf(tensorAmax: number, format: Format, scaleFormat: Format): number {
  return Math.max(tensorAmax / (scaleFormat.max * format.max), Number.MIN_VALUE);
}

function twoLevelScale(amax: number, tensorAmax: number, format: Format, scaleFormat: Format): number {
  const tensorScale = tensorScaleOf(tensorAmax, format, scaleFormat);
  const blockScale = roundToGrid(amax / format.max / tensorScale, scaleFormat, "nearest-even");
  return tensorScale * Math.min(Math.max(blockScale, scaleFormat.minSubnormal), scaleFormat.max);
}

function scaleOf(amax: number, tensorAmax: number, cast: Cast): number {
  if (amax === 0) return 1;
  if (cast.scaling?.rule !== "amax") return mxScale(amax, cast);
  if (cast.scaling.scaleFormat) return twoLevelScale(amax, tensorAmax, cast.format, cast.scaling.scaleFormat);
  const scale = amax / cast.format.max;
  // Dividing back can leave the amax a last digit short of the largest value, and truncation would then drop a whole step.
  return cast.rounding === "toward-zero" && amax / scale < cast.format.max ? scale * (1 - Number.EPSILON) : scale;
}

export function amaxOf(values: Float64Array, start: number, end: number): number {
  let amax = 0;
  for (let index = start; index < end; index++) {
    const magnitude = Math.abs(values[index]);
    if (magnitude > amax && magnitude !== Infinity) amax = magnitude;
  }
  return amax;
}

function lossScaledAmax(amax: number, lossScale: number): number {
  return Math.min(amax * lossScale, Number.MAX_VALUE);
}

/** The scale of a tile whose values are multiplied by `lossScale` before the cast. */
export function scaleOfAmax(amax: number, tensorAmax: number, cast: Cast, lossScale: number): number {
  const scale = scaleOf(lossScaledAmax(amax, lossScale), lossScaledAmax(tensorAmax, lossScale), cast);
  return Math.max(scale, Number.MIN_VALUE);
}

/** Writes each value's scale to `scales`. */
export function fillScales(
  scales: Float64Array,
  values: Float64Array,
  cast: Cast,
  context: ScaleContext,
  lossScale: number,
): void {
  const { tiling, known } = context.tiles[cast.id];
  forEachRun(tiling, context.start, values.length, (from, to, tile) => {
    const amax = known ? known.amaxes[tile - known.first] : amaxOf(values, from, to);
    scales.fill(scaleOfAmax(amax, context.tensorAmax, cast, lossScale), from, to);
  });
}
