/** The seam between reading and measuring: a plain description of a tensor, and ranged reads over it. */

import type { Source } from "../bytes/source.js";
import { type Dense, denseBytes, inStorageOrder, readDense } from "./dense.js";
import { numbersPerElement } from "./dtypes.js";
import { product } from "./shape.js";

/** Plain data, so that it crosses threads. `dtype` is the type that a read gives, however the numbers are stored. */
export type Values = Dense;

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
  return [values.source];
}

/** What it takes in its files. */
export function storedBytes(values: Values): number {
  return denseBytes(values);
}

/** Fills `into`, which is aligned, with the numbers from `start` on: little-endian, in logical order. */
export function readValues(values: Values, start: number, into: Uint8Array): void {
  readDense(values, start, into);
}

/** The same numbers in the order that reads fastest, for work that does not depend on their order. */
export function inAnyOrder(values: Values): Values {
  return inStorageOrder(values);
}

export function isStrided(values: Values): boolean {
  return values.strides !== undefined;
}
