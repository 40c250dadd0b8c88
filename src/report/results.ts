/** What the commands other than `scan` and `report` give. With `--json` these are printed as they are. */
import type { CastFigures } from "../measure/figures.js";
import type { FilterFigures, TexelFormat } from "../measure/filtering.js";
import type { Skipped } from "../measure/members.js";
import type { ProductFigures } from "../measure/product.js";
import type { CastSummary } from "../numerics/casts.js";
import type { Warning } from "../read/inputs.js";

export interface FormatLimits extends CastSummary {
  /** A scaled cast's figures are those of its element. */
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

export interface Operand {
  file: string;
  name: string;
  dtype: string;
  shape: number[];
}

export interface LostUpdates {
  /** Those that are not zero. */
  updates: number;
  lost: number;
}

export interface UpdatesResult {
  source: "adam" | "difference";
  learningRates: number[];
  warnings: Warning[];
  tensors: (Operand & { count: number; casts: Record<string, LostUpdates> })[];
  total: { count: number; casts: Record<string, LostUpdates> };
  skipped: Skipped[];
}

export interface CastResult {
  output: string;
  /** False when a finite value would have become Inf or NaN. */
  written: boolean;
  warnings: Warning[];
  /** One that is carried as stored has a null `cast`, and no figures. */
  tensors: (Operand &
    Partial<CastFigures> & { writtenDtype: string; writtenBytes: number; aliasOf?: string; cast: string | null })[];
  /** Of the values alone, without any header. */
  storedBytes: number;
  writtenBytes: number;
  /** Over the tensors that are cast. Null for an overflow. */
  l2Error: number | null;
  /** The types that the output holds but does not name. */
  unrecordedDtypes: string[];
  notCarried: Skipped[];
}

export interface MatmulResult {
  model: "h100";
  x: Operand;
  w: Operand;
  bias: Operand | null;
  /** Y's. */
  shape: number[];
  scale: number;
  rows: number;
  rowsComputed: number;
  sampled: boolean;
  warnings: Warning[];
  casts: Record<string, ProductFigures>;
  advice: { budget: number; recommended: { cast: string } | null; suggestedLog2Scale: number | null };
}

export interface TextureResult {
  model: "h100";
  table: Operand;
  channels: number;
  points: number;
  seeded: boolean;
  warnings: Warning[];
  texels: Record<TexelFormat, { bytes: number; hardware: FilterFigures; software: FilterFigures }>;
  /** What causes more of the error of an FP16 texture that is filtered in hardware. Null if there is none. */
  dominant: "texels" | "weights" | null;
}
