/** A span's values beside what each cast makes of them. It runs on any thread. */
import type { Cast } from "../numerics/casts.js";
import { round } from "../numerics/rounder.js";
import { fillScales } from "../numerics/scaling.js";
import { decodeInto } from "../tensor/decode.js";
import { BLOCK_LENGTH, READ_BYTES } from "./simd/kernel.js";
import { type Block, blocksOf, type Span } from "./spans.js";

/** The arrays are valid until the next block. */
export interface RoundedBlock {
  /** Where it starts in the tensor, in logical order. */
  start: number;
  values: Float64Array;
  /** For each cast, with any scale multiplied back. A scaled cast leaves NaN and Inf as they are. */
  rounded: Float64Array[];
}

const scales = new Float64Array(BLOCK_LENGTH);

/** Rounds a block's decoded `values` with the scalar rounder. */
export function roundInto(into: Float32Array | Float64Array, values: Float64Array, cast: Cast, block: Block): void {
  if (cast.scaling) fillScales(scales, values, cast, block, 1);
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    if (!cast.scaling) into[index] = round(value, cast);
    else into[index] = Number.isFinite(value) ? round(value / scales[index], cast) * scales[index] : value;
  }
}

/** `span` must come from `spansWithPeaks` for the same casts. */
export function* roundedBlocks(span: Span, casts: readonly Cast[]): Generator<RoundedBlock> {
  const { dtype } = span.values;
  const room = Math.min(span.count, BLOCK_LENGTH);
  const decoded = new Float64Array(room);
  const results = casts.map(() => new Float64Array(room));
  for (const block of blocksOf(span, casts, new Uint8Array(Math.min(span.count * dtype.bytes, READ_BYTES)))) {
    const values = decoded.subarray(0, block.stored.length / dtype.bytes);
    decodeInto(block.stored, dtype, values);
    const rounded = results.map((result) => result.subarray(0, values.length));
    casts.forEach((cast, index) => {
      roundInto(rounded[index], values, cast, block);
    });
    yield { start: block.start, values, rounded };
  }
}
