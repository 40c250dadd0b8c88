/** The values of HDF5 datasets. Plain ones are read where they lie, and the others through a temporary copy. */

import { retain, type Source, slice } from "../../bytes/source.js";
import { Spool } from "../../bytes/spool.js";
import { InputError } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { quoted } from "../../support/text.js";
import type { Chunk } from "../../tensor/chunked.js";
import { denseBytes } from "../../tensor/dense.js";
import { type Dtype, elementBytes } from "../../tensor/dtypes.js";
import { isSize, product } from "../../tensor/shape.js";
import type { Values } from "../../tensor/values.js";
import type { Skip } from "../skips.js";
import { BOX_BYTES, boxesOf, boxShape, keepsOrder } from "./boxes.js";
import type { Call } from "./client.js";
import { type Box, type Dataset, damagedText } from "./protocol.js";
import { passOver } from "./types.js";

/** The library keeps data up to this size inside its headers, or reads ahead over all of it. */
const LARGEST_CACHED_BYTES = 2 ** 16;
/** Deflate expands at most 1,032 times. A file that claims more is mostly chunks that were never written. */
const MOST_EXPANSION = 1100;
const SPARE_BYTES = 2 ** 24;
/** Visiting a chunk takes as long as copying this much. */
const CHUNK_COST_BYTES = 4096;

/** The caller releases the source. */
interface Opened {
  values: Values;
  source: Source;
}

export class Datasets {
  private buffer: Uint8Array = new Uint8Array(0);
  /** How much more may be copied. */
  private budget: number;

  constructor(
    private readonly file: Source,
    private readonly call: Call,
    private readonly onCopied: (bytes: number) => void,
  ) {
    this.budget = MOST_EXPANSION * file.size + SPARE_BYTES;
  }

  private async inPlace(path: string, dtype: Dtype, shape: number[], bigEndian: boolean): Promise<Opened | undefined> {
    const bytes = denseBytes({ dtype, shape });
    if (bytes <= LARGEST_CACHED_BYTES) return undefined;
    const start = await this.call("locate", path, shape, elementBytes(dtype));
    if (start === undefined) return undefined;
    const source = slice(this.file, start, bytes);
    retain(source);
    return { source, values: { dtype, shape, source, ...(bigEndian && { bigEndian }) } };
  }

  /** Undefined if the data is kept in another file. */
  private async copy(path: string, dtype: Dtype, boxes: Box[]): Promise<Source | undefined> {
    const spool = new Spool(this.file.label);
    let source: Source | undefined;
    try {
      for (const box of boxes) {
        const bytes = denseBytes({ dtype, shape: box.shape });
        if (this.buffer.length < bytes)
          this.buffer = new Uint8Array(new SharedArrayBuffer(2 ** Math.ceil(Math.log2(bytes))));
        const into = this.buffer.subarray(0, bytes);
        if (!(await this.call("read", path, box, into))) return undefined;
        spool.append(into);
        this.onCopied(bytes);
      }
      source = spool.source();
      return source;
    } finally {
      if (!source) spool.discard();
    }
  }

  async open(path: string, { metadata, filters }: Dataset, dtype: Dtype): Promise<Opened | Skip> {
    const { chunks, littleEndian } = metadata;
    const shape = metadata.shape ?? [];
    if (![...shape, product(shape)].every(isSize) || chunks?.includes(0))
      throw new InputError(damagedText(this.file, `the shape of ${quoted(path)} is impossible`));
    const isBigEndian = !littleEndian && dtype.kind !== "void";
    const plain = chunks ? undefined : await this.inPlace(path, dtype, shape, isBigEndian);
    if (plain) return plain;

    const chunkBytes = chunks ? denseBytes({ dtype, shape: chunks }) : 0;
    if (filters.length > 0) checkLimit(`${quoted(path)} in ${this.file.label}`, LIMITS.hdf5Chunk, chunkBytes);
    const chunkCount = chunks ? product(shape.map((size, axis) => Math.ceil(size / chunks[axis]))) : 0;
    const cost = Math.max(denseBytes({ dtype, shape }), chunkCount * CHUNK_COST_BYTES);
    if (cost > this.budget) return passOver(dtype, "far larger than the file, so mostly never written");
    this.budget -= cost;

    // Part of a chunk that is not compressed can be read without the rest.
    const unit = chunks && (filters.length > 0 || chunkBytes <= BOX_BYTES) ? chunks : undefined;
    const box = boxShape(shape, unit, elementBytes(dtype));
    const boxes = [...boxesOf(shape, box)];
    const source = await this.copy(path, dtype, boxes);
    if (!source) return passOver(dtype, "kept in another file", denseBytes({ dtype, shape }));
    if (boxes.length <= 1 || keepsOrder(shape, box)) return { source, values: { dtype, shape, source } };
    return {
      source,
      values: { encoding: "chunked", dtype, shape, grid: shape, chunks: chunksIn(source, dtype, boxes) },
    };
  }
}

function chunksIn(copy: Source, dtype: Dtype, boxes: Box[]): Chunk[] {
  let end = 0;
  return boxes.map(({ offsets, shape }) => {
    const bytes = denseBytes({ dtype, shape });
    end += bytes;
    return { offsets, values: { dtype, shape, source: slice(copy, end - bytes, bytes) } };
  });
}
