/** The scales of the scaled casts. */

import type { Cast } from "./casts.js";
import type { Format } from "./formats.js";
import { floorLog2, powerOfTwo } from "./powers.js";
import { roundToGrid } from "./rounder.js";

/** The range of E8M0, in which MX scales are stored. */
const MX_EXPONENT_LIMIT = 127;

/** What a run of values cannot tell about its own scales. A peak is a largest finite magnitude. */
export interface ScaleContext {
  rowLength: number;
  tensorPeak: number;
  /** Given when the run is only part of its row. */
  rowPeak?: number;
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

function twoLevelScale(peak: number, tensorPeak: number, format: Format, scaleFormat: Format): number {
  const tensorScale = Math.max(tensorPeak / (scaleFormat.max * format.max), Number.MIN_VALUE);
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

/** Values that are whole rows, or part of one row that starts on a block boundary. */
export interface Scalable {
  length: number;
  peakOf(start: number, end: number): number;
  setScale(start: number, end: number, scale: number): void;
}

/** The values are taken to be multiplied by `lossScale` before the cast. */
export function assignScales(
  values: Scalable,
  cast: Cast,
  { rowLength, tensorPeak, rowPeak }: ScaleContext,
  lossScale: number,
): void {
  const scaled = (peak: number): number => Math.min(peak * lossScale, Number.MAX_VALUE);
  let knownPeak = isPerRow(cast) ? rowPeak : undefined;
  if (isPerTensor(cast)) knownPeak = tensorPeak;
  for (let rowStart = 0; rowStart < values.length; rowStart += rowLength) {
    const rowEnd = Math.min(rowStart + rowLength, values.length);
    const blockLength = Math.min(cast.scaling?.columns ?? Infinity, rowEnd - rowStart) | 0;
    for (let start = rowStart; start < rowEnd; start += blockLength) {
      const end = Math.min(start + blockLength, rowEnd);
      const peak = knownPeak ?? values.peakOf(start, end);
      values.setScale(start, end, Math.max(scaleOf(scaled(peak), scaled(tensorPeak), cast), Number.MIN_VALUE));
    }
  }
}

/** Writes each value's scale to `scales`. */
export function fillScales(
  scales: Float64Array,
  values: Float64Array,
  cast: Cast,
  context: ScaleContext,
  lossScale: number,
): void {
  const scalable: Scalable = {
    length: values.length,
    peakOf: (start, end) => peakOf(values, start, end),
    setScale: (start, end, scale) => scales.fill(scale, start, end),
  };
  assignScales(scalable, cast, context, lossScale);
}

/** A row is the last axis. With four or more axes (a convolution) it is everything after the first. */
export function rowLengthOf(shape: readonly number[]): number {
  return shape.slice(shape.length >= 4 ? 1 : -1).reduce((length, size) => length * size, 1);
}
