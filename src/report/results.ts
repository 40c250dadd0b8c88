/** What the commands other than `scan` and `report` give. With `--json` these are printed as they are. */
import type { Rounding } from "../numerics/casts.js";
import type { Warning } from "../read/inputs.js";

export interface FormatLimits {
  id: string;
  format: string;
  rounding: Rounding;
  ftz: boolean;
  saturate: boolean;
  bitsPerValue: number;
  /** From here on, a scaled cast's figures are those of its element. */
  exponentBits: number;
  fractionBits: number;
  max: number;
  minNormal: number;
  minSubnormal: number;
  unitRoundoff: number;
  overflowEdge: number;
  underflowEdge: number;
  hasInf: boolean;
  hasNaN: boolean;
  /** What shares a scale: a block of so many values, a row or the tensor. */
  scaledPer: number | "row" | "tensor" | null;
}

/** Strict JSON has no other way to write these. */
export type JsonNumber = number | "NaN" | "Infinity" | "-Infinity";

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

export interface Explanation {
  scale: number;
  warnings: Warning[];
  values: { input: string; value: JsonNumber; casts: Record<string, Explained> }[];
}
