/** The plainest encoding: each number is stored as its own type. */

import { readInto, type Source } from "../bytes/source.js";
import { counted, quoted, shapeText } from "../support/text.js";
import { type Dtype, elementBytes, numbersPerElement } from "./dtypes.js";
import type { Encoding } from "./encoding.js";
import { gather } from "./gather.js";
import { product, unusualStrides } from "./shape.js";

export interface Dense {
  encoding?: undefined;
  dtype: Dtype;
  shape: number[];
  /** Starts at the first element. */
  source: Source;
  /** In elements. Absent when the elements lie one after another in logical (C) order. */
  strides?: number[];
  bigEndian?: boolean;
  /** PyTorch saves some negated and conjugated views as a flag: for the real and the imaginary part. */
  negated?: [boolean, boolean];
}

export function denseBytes({ dtype, shape }: Pick<Dense, "dtype" | "shape">): number {
  return product(shape) * elementBytes(dtype);
}

/** What is wrong, if the source is not just the elements. */
export function sizeFault(name: string, { dtype, shape, source }: Dense): string | undefined {
  const needed = denseBytes({ dtype, shape });
  if (source.size === needed) return undefined;
  const need = `shape ${shapeText(shape)} of ${dtype.name} needs ${counted(needed, "byte")}`;
  return `${quoted(name)} has ${counted(source.size, "byte")}, and its ${need}`;
}

/** The same values with their axes ordered as they are stored, which makes a transposed tensor contiguous. */
export function inStorageOrder(values: Dense): Dense {
  const { strides } = values;
  if (!strides) return values;
  const order = [...strides.keys()].sort((left, right) => strides[right] - strides[left]);
  const shape = order.map((axis) => values.shape[axis]);
  const descending = order.map((axis) => strides[axis]);
  return { ...values, shape, strides: unusualStrides(shape, descending) };
}

function swapBytes(into: Uint8Array, bytes: number): void {
  const buffer = Buffer.from(into.buffer, into.byteOffset, into.length);
  if (bytes === 2) buffer.swap16();
  else if (bytes === 4) buffer.swap32();
  else if (bytes === 8) buffer.swap64();
}

/** Fills `into`, which is aligned, with the numbers from `start` on: little-endian, in logical order. */
export function readDense(values: Dense, start: number, into: Uint8Array): void {
  const { dtype, source, shape, strides, negated } = values;
  const { bytes } = dtype;
  if (strides) gather(source, shape, strides, elementBytes(dtype), start * bytes, into);
  else readInto(source, start * bytes, into);
  if (values.bigEndian) swapBytes(into, bytes);
  if (!negated) return;
  for (let index = 0; index * bytes < into.length; index++) {
    if (negated[(start + index) % numbersPerElement(dtype)]) into[(index + 1) * bytes - 1] ^= 0x80;
  }
}

export const DENSE: Encoding<Dense> = { sources: ({ source }) => [source], storedBytes: denseBytes, read: readDense };
