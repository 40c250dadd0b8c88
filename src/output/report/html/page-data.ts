/**
 * What the page's script is given. Rows are arrays, because with 140,000 of them the keys would outweigh the values.
 * The tensors' histograms, and their CastRows in each view, are lists of their own, which it parses only when it must.
 */
import type { Zones } from "../zones.js";

/** The counts of the octaves from the first number on. */
export type PackedHistogram = [lowestOctave: number, ...counts: number[]];

export const COUNTS = ["overflow", "underflow", "subnormal"] as const;
export type Count = (typeof COUNTS)[number];

/** What a view's cast does to a tensor. */
export interface Result extends Record<Count, number> {
  /** An index into `statuses`. */
  status: number;
  l2: number | null;
  firstOverflow?: string;
}

export type CastRow = [
  status: number,
  overflow: number,
  underflow: number,
  subnormal: number,
  l2: number | null,
  firstOverflow?: string,
];

export function unpackResult([status, overflow, underflow, subnormal, l2, firstOverflow]: CastRow): Result {
  return { status, overflow, underflow, subnormal, l2, firstOverflow };
}

/** `kind` is an index into `kinds`. */
export type TensorRow = [
  name: string,
  kind: number,
  nonzero: number,
  nonFinite: number,
  minAbs: number,
  maxAbs: number,
  rms: number,
  nonFiniteText?: string,
];

/** What many tensors have in common. */
export interface Kind {
  file: string;
  role: string;
  step?: number;
  site?: string;
  /** Its dtype or, if it was decoded, its scheme. */
  type: string;
  decoded?: boolean;
  /** Such as "shape (4, 8), 32 values". */
  size: string;
  /** Set on optimizer state that the headline does not rest on. */
  leftOut?: true;
  /** Set on a gradient that may be only rounding noise, whatever a cast does to it. */
  noise?: true;
  /** The views in which its figures come from its histogram. */
  estimatedIn: number[];
  /** The views in which it fails the gate. */
  failsIn: number[];
  /** The loss scale that it has in each view. */
  scales: number[];
}

/** A row of the table of formats: a cast, at the scale that was given or at the one that is advised. */
export interface View {
  label: string;
  /** The format without its options. */
  format: string;
  /** Without a loss scale. Null for a scaled cast, whose range moves with each block. */
  zones: Zones | null;
}

export interface Status {
  name: string;
  /** Why a tensor that has it is outside the verdict, if it is. */
  excuse?: string;
  /** The tensor holds NaN or Inf before any cast. */
  nonFinite?: boolean;
}

export interface PageMagnitudes {
  histogram: PackedHistogram;
  zones: [label: string, zones: Zones][];
}

export interface ScaleCurve {
  /** For each scale 2^k, the shares of the values. */
  points: { k: number; underflow: number; subnormal: number; overflow: number }[];
  window: { log2Min: number; log2Max: number; log2Recommended: number } | null;
  /** That of --scale. */
  log2Given?: number;
}

export interface PageStep {
  step: number;
  log2Min: number | null;
  log2Max: number | null;
  maxAbs: number;
  nonFinite: number;
  /** All of that in words. */
  text: string;
}

export interface PageForwardPass {
  /** Indexes into `tensors`. */
  results: number[];
  /** The places among them of those that hold NaN or Inf. */
  spoilt: number[];
  format: string;
  largest: number;
  /** The first overflow or NaN, which is a fault, or else the largest result. */
  mark: { place: number; label: string; caption: string; isFault: boolean };
}

/** A chart that would say nothing is left out. */
export interface Charts {
  magnitudes?: PageMagnitudes;
  curve?: ScaleCurve;
  run?: { steps: PageStep[]; log2Fixed?: number };
  forward?: PageForwardPass;
}

export interface PageData {
  charts: Charts;
  /** From least to most alarming. */
  statuses: Status[];
  views: View[];
  /** Those that are not all zero. */
  countsInUse: Count[];
  kinds: Kind[];
}
