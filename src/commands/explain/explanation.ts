/** What `explain` says of one value in one cast. */

import type { Cast } from "../../numerics/casts.js";
import { encode } from "../../numerics/codes.js";
import { overflows, round, roundToGrid, stepAt } from "../../numerics/rounder.js";

/** Strict JSON can hold NaN and the infinities only as strings. */
export type JsonNumber = number | string;

export interface Explained {
  result: JsonNumber;
  outcome: "exact" | "rounded" | "subnormal" | "underflow" | "overflow" | "non-finite";
  /** Sign, exponent and fraction. Null for a NaN in a format that has none. */
  bits: string | null;
  hex: string | null;
  below: number | null;
  above: number | null;
  error: number | null;
}

export function jsonNumber(value: number): JsonNumber {
  return Number.isFinite(value) ? value : String(value);
}

/** The format's nearest values below and above `x`, not counting `x` itself. Null past the largest. */
function neighboursOf(x: number, { format }: Cast): Pick<Explained, "below" | "above"> {
  if (Number.isNaN(x)) return { below: null, above: null };
  if (x === 0) return { below: -format.minSubnormal, above: format.minSubnormal };
  const magnitude = Math.abs(x);
  const floor = magnitude > format.max ? format.max : roundToGrid(magnitude, format, "toward-zero");
  const inner = floor < magnitude ? floor : floor - stepAt(floor * (1 - 2 ** -30), format);
  const outer = floor === format.max ? null : floor + stepAt(floor, format);
  return x > 0 ? { below: inner, above: outer } : { below: outer && -outer, above: inner && -inner };
}

function outcomeOf(x: number, result: number, cast: Cast): Explained["outcome"] {
  if (!Number.isFinite(x)) return "non-finite";
  if (x === 0) return "exact";
  if (overflows(Math.abs(x), cast)) return "overflow";
  const rounded = roundToGrid(Math.abs(x), cast.format, cast.rounding);
  if (rounded < cast.format.minNormal) return rounded === 0 ? "underflow" : "subnormal";
  return result === x ? "exact" : "rounded";
}

function errorOf(x: number, result: number): Explained["error"] {
  if (!Number.isFinite(x) || !Number.isFinite(result)) return null;
  return x === 0 ? 0 : Math.abs((result - x) / x);
}

export function explainIn(cast: Cast, x: number): Explained {
  const { exponentBits, fractionBits, storageBits, specials } = cast.format;
  const result = round(x, cast);
  const width = 1 + exponentBits + fractionBits;
  const code = Number.isNaN(result) && specials === "none" ? undefined : encode(result, cast.format);
  const binary = code?.toString(2).padStart(width, "0");
  const stored = code === undefined ? undefined : code * 2 ** (storageBits - width);
  return {
    result: jsonNumber(result),
    outcome: outcomeOf(x, result, cast),
    bits: binary ? [binary[0], binary.slice(1, 1 + exponentBits), binary.slice(1 + exponentBits)].join(" ") : null,
    hex: stored === undefined ? null : `0x${stored.toString(16).padStart(Math.ceil(storageBits / 4), "0")}`,
    ...neighboursOf(x, cast),
    error: errorOf(x, result),
  };
}
