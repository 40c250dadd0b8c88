/** What the page's script is given. Rows are arrays, because with 140,000 of them the keys would outweigh the values. */
import type { Zones } from "../zones.js";

/** The counts of the octaves from the first number on. */
export type PackedHistogram = [lowestOctave: number, ...counts: number[]];

/** The verdict is an index into `verdicts`. */
export type CastRow = [verdict: number, overflow: number, underflow: number, subnormal: number, l2: number | null];

/** `about` is an index into `abouts`. */
export type TensorRow = [
  name: string,
  about: number,
  count: number,
  nonzero: number,
  nonFinite: number,
  minAbs: number,
  maxAbs: number,
  rms: number,
  histogram: PackedHistogram,
  casts: CastRow[],
];

export interface PageCast {
  label: string;
  /** The format without its options. */
  format: string;
  /** Null for a scaled cast, whose range moves with each block. */
  zones: Zones | null;
}

export interface ScaleCurve {
  /** For each scale 2^k, the shares of the values. */
  points: { k: number; underflow: number; subnormal: number; overflow: number }[];
  window: { log2Min: number; log2Max: number; log2Recommended: number } | null;
}

export interface PageData {
  verdicts: readonly string[];
  casts: PageCast[];
  /** The cast that the page opens on. */
  firstCast: number;
  histogram: PackedHistogram;
  curve: ScaleCurve | null;
  /** File, shape, dtype and role, which many tensors share. */
  abouts: string[];
  tensors: TensorRow[];
}
