import { fillScales } from "../numerics/scaling.js";
import { decodeInto } from "../tensor/decode.js";
import type { Dtype } from "../tensor/dtypes.js";
import type { Job } from "./job.js";
import { tallyCast, tallyValue } from "./scalar.js";
import { BLOCK_LENGTH } from "./simd/kernel.js";
import type { Block } from "./spans.js";
import type { Tally } from "./tally.js";

const numbers = new Float64Array(BLOCK_LENGTH);
const scales = new Float64Array(BLOCK_LENGTH);

/** Measures a block with the scalar rounder. */
export function measureScalar(block: Block, dtype: Dtype, job: Job, tally: Tally): void {
  const count = block.stored.length / dtype.bytes;
  decodeInto(block.stored, dtype, numbers);
  for (let index = 0; index < count; index++) {
    numbers[index] = tallyValue(tally, numbers[index], 1) ? Math.abs(numbers[index]) : 0;
  }
  job.casts.forEach((cast, castIndex) => {
    if (cast.scaling) fillScales(scales, numbers.subarray(0, count), cast, block, job.scale);
    for (let index = 0; index < count; index++) {
      if (numbers[index] > 0)
        tallyCast(tally.casts[castIndex], cast, numbers[index], job.scale, cast.scaling ? scales[index] : 1, 1);
    }
  });
}
