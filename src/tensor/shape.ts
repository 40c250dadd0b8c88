/** Arithmetic on shapes and strides. */

export function product(sizes: readonly number[]): number {
  return sizes.includes(0) ? 0 : sizes.reduce((count, size) => count * size, 1);
}

export function sameShape(left: readonly number[], right: readonly number[]): boolean {
  return left.length === right.length && left.every((size, axis) => size === right[axis]);
}

export function isSize(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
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
  const strides = shape.map((_, axis) => product(shape.slice(0, axis)));
  return unusualStrides(shape, strides);
}
