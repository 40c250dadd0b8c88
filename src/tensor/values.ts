/** The seam between reading and measuring: a plain description of a tensor, and ranged reads over it. */

import { bytesOf, type Source } from "../bytes/source.js";
import type { Cast } from "../numerics/casts.js";
import { CHUNKED, type Chunked } from "./chunked.js";
import { CODED, type Coded } from "./coded.js";
import { decodeInto } from "./decode.js";
import { DENSE, type Dense, inStorageOrder } from "./dense.js";
import { numbersPerElement } from "./dtypes.js";
import { ENCODINGS, type Encoding, type Grain } from "./encoding.js";
import type { Masked } from "./packed/bitmask.js";
import type { Codebook } from "./packed/codebook.js";
import type { Marlin } from "./packed/marlin.js";
import type { Scaled } from "./packed/scaled.js";
import { product } from "./shape.js";

/** Plain data, so that it crosses threads. `dtype` is the type that a read gives, however the numbers are stored. */
export type Values = Dense | Chunked | Coded | PackedValues;

/** A weight that a checkpoint stores as several tensors, its `parts`. */
export type PackedValues = Scaled | Masked | Codebook | Marlin;

ENCODINGS.chunked = CHUNKED;
ENCODINGS.coded = CODED;

function encodingOf({ encoding }: Values): Encoding<Values> {
  return encoding ? (ENCODINGS[encoding] as Encoding<Values>) : DENSE;
}

/** How many numbers there are. Every `start` and `count` in a read is in these. */
export function countOf({ dtype, shape }: Pick<Values, "dtype" | "shape">): number {
  return product(shape) * numbersPerElement(dtype);
}

/** The position, on each axis, of the element that holds the number at `flat`. */
export function indexAt({ dtype, shape }: Values, flat: number): number[] {
  const element = Math.floor(flat / numbersPerElement(dtype));
  return shape.map((size, axis) => Math.floor(element / product(shape.slice(axis + 1))) % size);
}

/** Everything that a read may touch. The first holds the most. */
export function sourcesOf(values: Values): Source[] {
  return encodingOf(values).sources(values);
}

/** What it takes in its files. */
export function storedBytes(values: Values): number {
  return encodingOf(values).storedBytes(values);
}

/** Fills `into`, which is aligned, with the numbers from `start` on: little-endian, in logical order. */
export function readValues(values: Values, start: number, into: Uint8Array): void {
  encodingOf(values).read(values, start, into);
}

/** All that `readValues` gives, so many numbers at a time. Each piece is valid until the next is asked for. */
export function* readPieces(values: Values, length: number): Generator<Uint8Array> {
  const { bytes } = values.dtype;
  const count = countOf(values);
  const buffer = new Uint8Array(Math.min(length, count) * bytes);
  for (let start = 0; start < count; start += length) {
    const piece = buffer.subarray(0, Math.min(length, count - start) * bytes);
    readValues(values, start, piece);
    yield piece;
  }
}

/** Fills `into` with the numbers from `start` on, as JavaScript numbers. */
export function readNumbers(values: Values, start: number, into: Float64Array): Float64Array {
  // The stored bytes are never larger than the result, but decoding in place would overwrite them.
  const stored = values.dtype.bytes === 8 ? bytesOf(into) : new Uint8Array(into.length * values.dtype.bytes);
  readValues(values, start, stored);
  decodeInto(stored, values.dtype, into);
  return into;
}

/** The same numbers in the order that reads fastest, for work that does not depend on their order. */
export function inAnyOrder(values: Values): Values {
  return values.encoding ? values : inStorageOrder(values);
}

export function isStrided(values: Values): boolean {
  return !values.encoding && values.strides !== undefined;
}

/** What a report says of a tensor that is quantised or sparse. Its encoding then names the `scheme`. */
export function quantisationOf(values: Values): { quantised: string; storedBytes: number } | undefined {
  return "scheme" in values ? { quantised: String(values.scheme), storedBytes: storedBytes(values) } : undefined;
}

/** Whether it is stored as codes. A sparse tensor may keep its values as they were. */
export function hasCodes(values: Values): boolean {
  return encodingOf(values).steps !== undefined;
}

/** Fills `into` with the size of the quantisation step at each value from `start` on, if it has codes. */
export function readSteps(values: Values, start: number, into: Float32Array): void {
  encodingOf(values).steps?.(values, start, into);
}

export function grainOf(values: Values): Grain | undefined {
  return encodingOf(values).grain?.(values);
}

/** For floating codes with scales: the cast that quantises in the same way, whatever scales were stored. */
export function equivalentCast(values: Values): Cast | undefined {
  return encodingOf(values).cast?.(values);
}
