/** The scales of the scaled casts. */

import type { Cast } from "./casts.js";
import type { Format } from "./formats.js";
import { floorLog2, powerOfTwo } from "./powers.js";
import { roundToGrid } from "./rounder.js";
import { forEachRun, type Tiling } from "./tiling.js";

/** The range of E8M0, in which MX scales are stored. */
const MX_EXPONENT_LIMIT = 127;

/** The peaks of the tiles from number `first` on. A peak is a largest finite magnitude. */
export interface TilePeaks {
  first: number;
  peaks: Float64Array;
}

/** How a cast divides a tensor. The peaks are given unless the values at hand are whole groups, which show their own. */
export interface Tiles {
  tiling: Tiling;
  known?: TilePeaks;
}

/** What a run of values cannot tell about its own scales. */
export interface ScaleContext {
  /** Where it starts in the tensor. */
  start: number;
  tensorPeak: number;
  /** By the id of each scaled cast. */
  tiles: Record<string, Tiles>;
}

export function isPerTensor({ scaling }: Cast): boolean {
  return scaling?.rows === Infinity;
}

export function isPerRow({ scaling }: Cast): boolean {
  return scaling?.rows === 1 && scaling.columns === Infinity;
}

export function needsTensorPeak(cast: Cast): boolean {
  return isPerTensor(cast) || Boolean(cast.scaling?.scaleFormat);
}

function mxScale(peak: number, { format, scaling }: Cast): number {
  let exponent = floorLog2(peak) - format.maxExponent;
  if (scaling?.rule === "octave-up" && peak > format.max * powerOfTwo(exponent)) exponent++;
  return powerOfTwo(Math.min(Math.max(exponent, -MX_EXPONENT_LIMIT), MX_EXPONENT_LIMIT));
}

/** The outer of two scales, under which the tensor's peak needs the largest inner one. */
export function tensorScaleOf(tensorPeak: number, format: Format, scaleFormat: Format): number {
  return Math.max(tensorPeak / (scaleFormat.max * format.max), Number.MIN_VALUE);
}

function twoLevelScale(peak: number, tensorPeak: number, format: Format, scaleFormat: Format): number {
  const tensorScale = tensorScaleOf(tensorPeak, format, scaleFormat);
  const blockScale = roundToGrid(peak / format.max / tensorScale, scaleFormat, "nearest-even");
  return tensorScale * Math.min(Math.max(blockScale, scaleFormat.minSubnormal), scaleFormat.max);
}

function scaleOf(peak: number, tensorPeak: number, cast: Cast): number {
  if (peak === 0) return 1;
  if (cast.scaling?.rule !== "peak") return mxScale(peak, cast);
  if (cast.scaling.scaleFormat) return twoLevelScale(peak, tensorPeak, cast.format, cast.scaling.scaleFormat);
  const scale = peak / cast.format.max;
  // Dividing back can leave the peak a last digit short of the largest value, and truncation would then drop a whole step.
  return cast.rounding === "toward-zero" && peak / scale < cast.format.max ? scale * (1 - Number.EPSILON) : scale;
}

export function peakOf(values: Float64Array, start: number, end: number): number {
  let peak = 0;
  for (let index = start; index < end; index++) {
    const magnitude = Math.abs(values[index]);
    if (magnitude > peak && magnitude !== Infinity) peak = magnitude;
  }
  return peak;
}

export function lossScaledPeak(peak: number, lossScale: number): number {
  return Math.min(peak * lossScale, Number.MAX_VALUE);
}

/** The scale of a tile whose values are multiplied by `lossScale` before the cast. */
export function scaleOfPeak(peak: number, tensorPeak: number, cast: Cast, lossScale: number): number {
  const scale = scaleOf(lossScaledPeak(peak, lossScale), lossScaledPeak(tensorPeak, lossScale), cast);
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
    const peak = known ? known.peaks[tile - known.first] : peakOf(values, from, to);
    scales.fill(scaleOfPeak(peak, context.tensorPeak, cast, lossScale), from, to);
  });
}
