/** One way of storing a tensor's numbers, apart from their type. */

import type { Source } from "../bytes/source.js";
import type { Cast } from "../numerics/casts.js";

/** The codes that share a scale: a tile of the last two axes, or with infinitely many rows the whole tensor. */
export interface Grain {
  rows: number;
  columns: number;
  /** Of an integer code, or of the integers whose steps are as wide as a floating code's widest. */
  bits: number;
  /** Set where one code is sure to stand for zero, so that rounding costs a value no more than its size. */
  hasZero?: boolean;
}

export interface Encoding<Stored> {
  /** Everything that a read may touch. The first holds the most. */
  sources(values: Stored): Source[];
  /** What it takes in its files. */
  storedBytes(values: Stored): number;
  /** Fills `into`, which is aligned, with the numbers from `start` on: little-endian, in logical order. */
  read(values: Stored, start: number, into: Uint8Array): void;
  /** Fills `into` with the size of the quantisation step at each value from `start` on. */
  steps?(values: Stored, start: number, into: Float32Array): void;
  /** For codes with scales. */
  grain?(values: Stored): Grain;
  /** For floating codes with scales: the cast that quantises in the same way. */
  cast?(values: Stored): Cast | undefined;
}

/** By the name that values have as their `encoding`. Those in `packed` are added as they are loaded. */
export const ENCODINGS: Record<string, Encoding<never>> = {};
