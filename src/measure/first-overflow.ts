/** Finds a tensor's first overflow, NaN or Inf. These are searches of their own, so that the measuring loops keep no places. */

import type { Cast } from "../numerics/casts.js";
import { overflows } from "../numerics/rounder.js";
import { fillScales } from "../numerics/scaling.js";
import { decodeInto } from "../tensor/decode.js";
import { indexAt } from "../tensor/values.js";
import { floatsOf, largestOf } from "./simd/floats.js";
import { BLOCK_LENGTH, READ_BYTES } from "./simd/kernel.js";
import { blocksOf, type Span } from "./spans.js";
import type { CastStats } from "./stats.js";

const buffer = new Uint8Array(READ_BYTES);
const numbers = new Float64Array(BLOCK_LENGTH);
const scales = new Float64Array(BLOCK_LENGTH);

export function firstOverflow(spans: Span[], cast: Cast, lossScale: number): CastStats["firstOverflow"] {
  for (const span of spans) {
    const { dtype } = span.values;
    for (const block of blocksOf(span, [cast], buffer)) {
      const count = block.stored.length / dtype.bytes;
      if (!cast.scaling && largestOf(floatsOf(block.stored, dtype)) * lossScale <= cast.format.max) continue;
      decodeInto(block.stored, dtype, numbers);
      if (cast.scaling) fillScales(scales, numbers.subarray(0, count), cast, block, lossScale);
      for (let index = 0; index < count; index++) {
        const value = numbers[index];
        const magnitude = Math.abs(value) * lossScale;
        if (overflows(cast.scaling ? magnitude / scales[index] : magnitude, cast) && Number.isFinite(value)) {
          return { index: indexAt(span.values, block.start + index), value };
        }
      }
    }
  }
  return undefined;
}

export function firstNonFinite(spans: Span[], kind: "nan" | "inf"): number[] | undefined {
  const isWanted = kind === "nan" ? Number.isNaN : (value: number): boolean => Math.abs(value) === Infinity;
  for (const span of spans) {
    for (const { stored, start } of blocksOf(span, [], buffer)) {
      const floats = floatsOf(stored, span.values.dtype);
      const index = Number.isFinite(largestOf(floats)) ? -1 : floats.findIndex(isWanted);
      if (index >= 0) return indexAt(span.values, start + index);
    }
  }
  return undefined;
}
