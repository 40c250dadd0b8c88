/** Cuts a dataset into boxes of whole chunks, so that each chunk is inflated once and in little memory. */

import { product } from "../../tensor/shape.js";
import type { Box } from "./protocol.js";

export const BOX_BYTES = 2 ** 22;
/** The library keeps kilobytes for each chunk of a read. */
const MOST_CHUNKS = 1024;

/** Grows one chunk along the last axis first. An unchunked dataset has no `chunk`. */
export function boxShape(shape: number[], chunk: number[] | undefined, elementBytes: number): number[] {
  const box = shape.map((size, axis) => Math.min(chunk?.[axis] ?? 1, size));
  let room = Math.min(BOX_BYTES / (product(box) * elementBytes), chunk ? MOST_CHUNKS : Infinity);
  for (let axis = shape.length - 1; axis >= 0 && room >= 2; axis--) {
    const times = Math.min(Math.ceil(shape[axis] / box[axis]), Math.floor(room));
    box[axis] = Math.min(box[axis] * times, shape[axis]);
    room /= times;
  }
  return box;
}

/** In C order. */
export function* boxesOf(shape: number[], box: number[], offsets: number[] = []): Generator<Box> {
  const axis = offsets.length;
  if (axis === shape.length) yield { offsets, shape: box.map((size, at) => Math.min(size, shape[at] - offsets[at])) };
  else for (let start = 0; start < shape[axis]; start += box[axis]) yield* boxesOf(shape, box, [...offsets, start]);
}

/** Whether the boxes, one after another, are the dataset in C order. */
export function keepsOrder(shape: number[], box: number[]): boolean {
  const first = box.findIndex((size) => size > 1);
  return first < 0 || box.every((size, axis) => axis <= first || size === shape[axis]);
}
