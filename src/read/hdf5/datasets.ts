/** The values of HDF5 datasets. Plain ones are read where they lie, and the others through a temporary copy. */

import { damaged, type Source, slice } from "../../bytes/source.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { quoted } from "../../support/text.js";
import type { Chunk } from "../../tensor/chunked.js";
import { denseBytes } from "../../tensor/dense.js";
import { type Dtype, elementBytes } from "../../tensor/dtypes.js";
import { isSize, product } from "../../tensor/shape.js";
import type { Values } from "../../tensor/values.js";
import type { ReadContext } from "../reader.js";
import type { Skip } from "../skips.js";
import type { Call } from "./client.js";
import type { Box, Dataset } from "./thread.js";
import { passOver } from "./types.js";

/** The library keeps data up to this size inside its headers, or reads ahead over all of it. */
const LARGEST_CACHED_BYTES = 2 ** 16;
/** Deflate expands at most 1,032 times. A file that claims more is mostly chunks that were never written. */
const MOST_EXPANSION = 1100;
const SPARE_BYTES = 2 ** 24;
/** Visiting a chunk takes as long as copying this much. */
const CHUNK_COST_BYTES = 4096;
/** A dataset is copied in boxes of whole chunks, so that each chunk is inflated once and in little memory. */
const BOX_BYTES = 2 ** 22;
/** The library keeps kilobytes for each chunk of a read. */
const MOST_CHUNKS = 1024;

/** Grows one chunk along the last axis first. An unchunked dataset has no `chunk`. */
function boxShape(shape: number[], chunk: number[] | undefined, elementBytes: number): number[] {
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
function* boxesOf(shape: number[], box: number[], offsets: number[] = []): Generator<Box> {
  const axis = offsets.length;
  if (axis === shape.length) yield { offsets, shape: box.map((size, at) => Math.min(size, shape[at] - offsets[at])) };
  else for (let start = 0; start < shape[axis]; start += box[axis]) yield* boxesOf(shape, box, [...offsets, start]);
}

/** Whether the boxes, one after another, are the dataset in C order. */
function keepsOrder(shape: number[], box: number[]): boolean {
  const first = box.findIndex((size) => size > 1);
  return first < 0 || box.every((size, axis) => axis <= first || size === shape[axis]);
}

export class Datasets {
  private buffer: Uint8Array = new Uint8Array(0);
  /** How much more may be copied. */
  private budget: number;

  /** Each byte that is copied counts as `share` of a byte of the file. */
  constructor(
    private readonly file: Source,
    private readonly call: Call,
    private readonly context: ReadContext,
    private readonly share: number,
  ) {
    this.budget = MOST_EXPANSION * file.size + SPARE_BYTES;
  }

  private async copy(path: string, dtype: Dtype, shape: number[], box: number[]): Promise<Values | Skip> {
    const spool = this.context.held.scratch(this.file.label);
    const boxes = [...boxesOf(shape, box)];
    const starts = [0];
    for (const part of boxes) {
      const bytes = denseBytes({ dtype, shape: part.shape });
      if (this.buffer.length < bytes)
        this.buffer = new Uint8Array(new SharedArrayBuffer(2 ** Math.ceil(Math.log2(bytes))));
      const into = this.buffer.subarray(0, bytes);
      const isHere = await this.call("read", path, part, into);
      if (!isHere) return passOver(dtype, "kept in another file", denseBytes({ dtype, shape }));
      spool.append(into);
      starts.push(spool.size);
      this.context.advance(this.file, Math.floor(bytes * this.share));
    }
    const source = spool.source();
    if (boxes.length <= 1 || keepsOrder(shape, box)) return { dtype, shape, source };
    const chunks = boxes.map(
      ({ offsets, shape }, index): Chunk => ({
        offsets,
        values: { dtype, shape, source: slice(source, starts[index], denseBytes({ dtype, shape })) },
      }),
    );
    return { encoding: "chunked", dtype, shape, grid: shape, chunks };
  }

  async open({ path, metadata, filters }: Dataset, dtype: Dtype): Promise<Values | Skip> {
    const { chunks, littleEndian } = metadata;
    const shape = metadata.shape ?? [];
    if (![...shape, product(shape)].every(isSize) || chunks?.includes(0))
      throw damaged(this.file.label, "HDF5 file", `the shape of ${quoted(path)} is impossible`);
    const bytes = denseBytes({ dtype, shape });
    const mayBeInPlace = !chunks && bytes > LARGEST_CACHED_BYTES;
    const start = mayBeInPlace ? await this.call("locate", path, shape, elementBytes(dtype)) : undefined;
    const bigEndian = !littleEndian && dtype.kind !== "void";
    if (start !== undefined) return { dtype, shape, source: slice(this.file, start, bytes), bigEndian };

    const chunkBytes = chunks ? denseBytes({ dtype, shape: chunks }) : 0;
    if (filters.length > 0) checkLimit(`${quoted(path)} in ${this.file.label}`, LIMITS.hdf5Chunk, chunkBytes);
    const chunkCount = chunks ? product(shape.map((size, axis) => Math.ceil(size / chunks[axis]))) : 0;
    const cost = Math.max(bytes, chunkCount * CHUNK_COST_BYTES);
    if (cost > this.budget) return passOver(dtype, "far larger than the file, so mostly never written");
    this.budget -= cost;

    // Part of a chunk that is not compressed can be read without the rest.
    const unit = chunks && (filters.length > 0 || chunkBytes <= BOX_BYTES) ? chunks : undefined;
    return this.copy(path, dtype, shape, boxShape(shape, unit, elementBytes(dtype)));
  }
}
