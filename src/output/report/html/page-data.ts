/** What the page's script is given. */

import type { Zones } from "../zones.js";

/** The counts of the octaves from the first number on. */
export type PackedHistogram = [lowestOctave: number, ...counts: number[]];

export const COUNTS = ["overflow", "underflow", "subnormal"] as const;
export type Count = (typeof COUNTS)[number];

export interface PageTensor {
  name: string;
  kindIndex: number;
  nonzero: number;
  nonFinite: number;
  minAbs: number;
  maxAbs: number;
  rms: number;
  nonFiniteText?: string;
}

/** What a format does to a tensor. */
export interface Result extends Record<Count, number> {
  statusIndex: number;
  l2: number | null;
  firstOverflow?: string;
}

/** What many tensors have in common. */
export interface Kind {
  file: string;
  role: string;
  step?: number;
  site?: string;
  /** Its dtype or, if it was decoded, its scheme. */
  type: string;
  decoded: boolean;
  /** Such as "shape (4, 8), 32 values". */
  size: string;
  /** Set on optimizer state that the headline does not rest on. */
  leftOut: boolean;
  /** Set on a gradient that may be only rounding noise, whatever a cast does to it. */
  noise: boolean;
  /** In each format: its loss scale, whether its figures come from its histogram, and whether it fails the gate. */
  formats: { scale: number; estimated: boolean; fails: boolean }[];
}

export interface Status {
  name: string;
  tone: string;
  /** Why a tensor that has it is outside the verdict, if it is. */
  excuse?: string;
}

export interface PageData {
  noun: string;
  /** From least to most alarming. */
  statuses: Status[];
  /** Each is a cast at the scale that was given, or at the advised one. Its zones are without a loss scale. */
  formats: { label: string; name: string; zones?: Zones }[];
  firstFormat: number;
  /** Those that are not all zero. */
  countsInUse: Count[];
  kinds: Kind[];
}

export interface Magnitudes {
  histogram: PackedHistogram;
  zones: [label: string, zones: Zones][];
}

export interface ScaleCurve {
  /** For each scale 2^k, the shares of the values. */
  points: ({ k: number } & Record<Count, number>)[];
  window?: { log2Min: number; log2Max: number; log2Recommended: number };
  /** That of --scale. */
  log2Given?: number;
}

export interface Steps {
  steps: {
    step: number;
    log2Min: number | null;
    log2Max: number | null;
    maxAbs: number;
    nonFinite: number;
    text: string;
  }[];
  log2Fixed?: number;
}

export interface Forward {
  /** `index` is among the report's tensors. The amax is null where it holds NaN or Inf. */
  results: { index: number; name: string; amax: number | null }[];
  format: string;
  largest: number;
  mark: { place: number; label: string; caption: string; isFault: boolean };
}

export interface Along {
  /** The error is null where it is NaN or Inf. */
  series: { label: string; className: string; layers: { name: string; error: number | null; text: string }[] }[];
  mark: { place: number; name: string; caption: string };
}

export type Chart =
  | ({ kind: "magnitudes" } & Magnitudes)
  | ({ kind: "loss-scale" } & ScaleCurve)
  | ({ kind: "steps" } & Steps)
  | ({ kind: "forward" } & Forward)
  | ({ kind: "along" } & Along);
