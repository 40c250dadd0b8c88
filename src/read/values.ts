/** The seam between reading and measuring: a plain description of a tensor, and ranged reads over it. */
import { type Dtype, elementBytes, numbersPerElement } from "./dtypes.js";
import { gather } from "./gather.js";
import { readInto, type Source } from "./source.js";

export interface Values {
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

export function product(sizes: readonly number[]): number {
  return sizes.includes(0) ? 0 : sizes.reduce((count, size) => count * size, 1);
}

export function sameShape(left: readonly number[], right: readonly number[]): boolean {
  return left.length === right.length && left.every((size, axis) => size === right[axis]);
}

export function isSize(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}

/** How many numbers there are. Every `start` and `count` in a read is in these. */
export function countOf({ dtype, shape }: Values): number {
  return product(shape) * numbersPerElement(dtype);
}

export function storedBytes({ dtype, shape }: Pick<Values, "dtype" | "shape">): number {
  return product(shape) * elementBytes(dtype);
}

/** `strides`, unless they say no more than C order does. */
export function unusualStrides(shape: readonly number[], strides: number[]): number[] | undefined {
  let expected = 1;
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    if (shape[axis] > 1 && strides[axis] !== expected) return product(shape) > 0 ? strides : undefined;
    expected *= shape[axis];
  }
  return undefined;
}

export function fortranStrides(shape: readonly number[]): number[] | undefined {
  return unusualStrides(
    shape,
    shape.map((_, axis) => product(shape.slice(0, axis))),
  );
}

/** The same values with their axes ordered as they are stored, which makes a transposed tensor contiguous. */
export function inStorageOrder(values: Values): Values {
  const { strides } = values;
  if (!strides) return values;
  const order = [...strides.keys()].sort((left, right) => strides[right] - strides[left]);
  const shape = order.map((axis) => values.shape[axis]);
  return {
    ...values,
    shape,
    strides: unusualStrides(
      shape,
      order.map((axis) => strides[axis]),
    ),
  };
}

/** The position, on each axis, of the element that holds the number at `flat`. */
export function indexAt({ dtype, shape }: Values, flat: number): number[] {
  const element = Math.floor(flat / numbersPerElement(dtype));
  return shape.map((size, axis) => Math.floor(element / product(shape.slice(axis + 1))) % size);
}

function swapBytes(into: Uint8Array, bytes: number): void {
  const buffer = Buffer.from(into.buffer, into.byteOffset, into.length);
  if (bytes === 2) buffer.swap16();
  else if (bytes === 4) buffer.swap32();
  else if (bytes === 8) buffer.swap64();
}

/** Fills `into`, which is aligned, with the numbers from `start` on: little-endian, in logical order. */
export function readValues(values: Values, start: number, into: Uint8Array): void {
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
