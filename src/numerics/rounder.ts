/** The scalar rounder. It is the specification that every faster path is tested against. */

import { type Cast, clamps, type Rounding } from "./casts.js";
import { type Format, isIntegerFormat } from "./formats.js";
import { floorLog2, isNegative, powerOfTwo } from "./powers.js";

/** The distance from `magnitude`'s lower neighbour in the format to the next value up. */
export function stepAt(magnitude: number, format: Format): number {
  return powerOfTwo(Math.max(floorLog2(magnitude), format.minExponent) - format.fractionBits);
}

/** Rounds a finite magnitude as if the format had no largest value. Every operation here is exact. */
export function roundToGrid(magnitude: number, format: Format, rounding: Rounding): number {
  const step = stepAt(magnitude, format);
  const steps = magnitude / step;
  const below = Math.floor(steps);
  if (rounding === "toward-zero") return below * step;
  const rest = steps - below;
  const up = rest === 0.5 ? rounding === "nearest-away" || (below & 1) === 1 : rest > 0.5;
  return (below + Number(up)) * step;
}

function pastTheLargest({ format }: Cast, clamped: boolean): number {
  if (clamped) return format.max;
  return format.specials === "ieee" ? Infinity : NaN;
}

function roundMagnitude(magnitude: number, cast: Cast): number {
  const { format } = cast;
  if (magnitude === Infinity) return pastTheLargest(cast, cast.saturate || format.specials === "none");
  const rounded = roundToGrid(magnitude, format, cast.rounding);
  if (rounded > format.max) return pastTheLargest(cast, clamps(cast));
  return cast.ftz && rounded < format.minNormal ? 0 : rounded;
}

export function hasNegativeZero(format: Format): boolean {
  return format.specials !== "fnuz" && !isIntegerFormat(format);
}

/** `x` after the cast. For a scaled cast this is the element's rounding: the caller applies the scale. */
export function round(x: number, cast: Cast): number {
  if (Number.isNaN(x)) return x;
  const result = roundMagnitude(Math.abs(x), cast);
  if (result === 0 && !hasNegativeZero(cast.format)) return 0;
  return isNegative(x) ? -result : result;
}

export function overflows(magnitude: number, { format, rounding }: Cast): boolean {
  return magnitude > format.max && (magnitude === Infinity || roundToGrid(magnitude, format, rounding) > format.max);
}

/** Where a range of magnitudes ends and the next begins. `above` says that `at` itself is in the next. */
export interface Edge {
  at: number;
  above: boolean;
}

/** The edges between the magnitudes that round to zero, to a subnormal, to a normal value, and past the largest. */
export function edgesOf({ format, rounding }: Cast): { nonzero: Edge; normal: Edge; overflow: Edge } {
  const between = (lower: number, upper: number): Edge => {
    const at = rounding === "toward-zero" ? upper : (lower + upper) / 2;
    return { at, above: roundToGrid(at, format, rounding) === upper };
  };
  return {
    nonzero: between(0, format.minSubnormal),
    normal: between(format.minNormal - format.minSubnormal, format.minNormal),
    overflow: between(format.max, format.max + stepAt(format.max, format)),
  };
}

/** The largest k at which `magnitude` times 2^k does not overflow. */
export function headroom(magnitude: number, cast: Cast): number {
  const exponent = floorLog2(magnitude);
  const inTopOctave = (magnitude / powerOfTwo(exponent)) * powerOfTwo(cast.format.maxExponent);
  return cast.format.maxExponent - exponent - (overflows(inTopOctave, cast) ? 1 : 0);
}

/** Under a scaled cast, real kernels turn an Inf and all that shares its scale into NaN. */
export function keepsInf(cast: Cast): boolean {
  return cast.scaling === null && round(Infinity, cast) === Infinity;
}
