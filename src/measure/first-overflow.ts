/** Finds where a tensor first overflows. It is a search of its own, so that the measuring loops need not keep places. */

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
