/** A tensor that is stored in pieces, such as the shards of a distributed checkpoint. */

import { type Dense, denseBytes, readDense } from "./dense.js";
import { type Dtype, numbersPerElement } from "./dtypes.js";
import type { Encoding } from "./encoding.js";
import { product } from "./shape.js";

export interface Chunk {
  /** Where it starts on each axis of the grid. Its shape has as many axes. */
  offsets: number[];
  values: Dense;
}

export interface Chunked {
  encoding: "chunked";
  dtype: Dtype;
  shape: number[];
  /** The shape that the chunks tile, each place once: the tensor's own, or another with as many elements. */
  grid: number[];
  chunks: Chunk[];
}

/** Where a chunk's element lies in the whole tensor, both counted in C order. */
function placeOf(element: number, { offsets, values }: Chunk, grid: readonly number[]): number {
  let place = 0;
  for (let axis = grid.length - 1, stride = 1, rest = element; axis >= 0; stride *= grid[axis--]) {
    place += (offsets[axis] + (rest % values.shape[axis])) * stride;
    rest = Math.floor(rest / values.shape[axis]);
  }
  return place;
}

/** How many of a chunk's elements lie side by side in the whole tensor too. */
function runLengthOf({ values: { shape } }: Chunk, grid: readonly number[]): number {
  const lastCut = shape.findLastIndex((size, axis) => size !== grid[axis]);
  return product(shape.slice(Math.max(lastCut, 0)));
}

let scratch = new Uint8Array(0);

/** A chunk keeps the tensor's order, so its part of any range is one range of its own, and takes one read. */
function readChunk(chunk: Chunk, { dtype, grid }: Chunked, start: number, into: Uint8Array): void {
  const { bytes } = dtype;
  const parts = numbersPerElement(dtype);
  const placeOfNumber = (number: number): number =>
    placeOf(Math.floor(number / parts), chunk, grid) * parts + (number % parts);
  const firstFrom = (place: number): number => {
    let low = 0;
    for (let high = product(chunk.values.shape) * parts; low < high; ) {
      const middle = Math.floor((low + high) / 2);
      if (placeOfNumber(middle) < place) low = middle + 1;
      else high = middle;
    }
    return low;
  };
  const first = firstFrom(start);
  const end = firstFrom(start + into.length / bytes);
  if (first === end) return;
  if (scratch.length < (end - first) * bytes) scratch = new Uint8Array(into.length);
  readDense(chunk.values, first, scratch.subarray(0, (end - first) * bytes));
  const runLength = runLengthOf(chunk, grid) * parts;
  for (let number = first; number < end; ) {
    const runEnd = Math.min(number - (number % runLength) + runLength, end);
    into.set(
      scratch.subarray((number - first) * bytes, (runEnd - first) * bytes),
      (placeOfNumber(number) - start) * bytes,
    );
    number = runEnd;
  }
}

export const CHUNKED: Encoding<Chunked> = {
  sources: ({ chunks }) => chunks.map(({ values }) => values.source),
  storedBytes: denseBytes,
  read(values, start, into) {
    for (const chunk of values.chunks) readChunk(chunk, values, start, into);
  },
};
