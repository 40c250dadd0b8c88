/** Measuring one value at a time with the scalar rounder: for small tensors and extreme ranges. */

import type { Cast } from "../numerics/casts.js";
import { ceilLog2 } from "../numerics/powers.js";
import { roundToGrid } from "../numerics/rounder.js";
import { fillScales } from "../numerics/scaling.js";
import { addSquares } from "../numerics/square-sum.js";
import { decodeInto } from "../tensor/decode.js";
import type { Dtype } from "../tensor/dtypes.js";
import { BLOCK_LENGTH } from "./simd/kernel.js";
import type { Block } from "./spans.js";
import { addToOctave, type CastTally, type Job, type Tally, widenRange } from "./tally.js";

/** Counts a value, all but its casts. Returns whether the casts have anything to do with it. */
function tallyValue(tally: Tally, value: number): boolean {
  const magnitude = Math.abs(value);
  tally.count++;
  if (Number.isNaN(magnitude)) tally.nan++;
  else if (magnitude === Infinity) tally.inf++;
  if (!(magnitude > 0 && magnitude < Infinity)) return false;
  tally.nonzero++;
  widenRange(tally, magnitude, magnitude);
  addSquares(tally.energy, magnitude, 1);
  addToOctave(tally, ceilLog2(magnitude), 1);
  return true;
}

/** A magnitude times the loss scale, held within float64. */
function lossScaled(magnitude: number, lossScale: number): number {
  return Math.min(Math.max(magnitude * lossScale, Number.MIN_VALUE), Number.MAX_VALUE);
}

/** Casts a finite magnitude that is not zero. `scale` is a scaled cast's own, and otherwise 1. */
function tallyCast(result: CastTally, cast: Cast, magnitude: number, lossScale: number, scale: number): void {
  const { format } = cast;
  const input = lossScaled(magnitude, lossScale);
  const rounded = roundToGrid(Math.min(input / scale, Number.MAX_VALUE), format, cast.rounding);
  const flushes = rounded < format.minNormal;
  if (rounded > format.max) result.overflow++;
  else if (rounded === 0) result.underflow++;
  else if (flushes) result.subnormal++;
  const output = Math.min(Math.min(rounded, format.max) * scale, Number.MAX_VALUE);
  if (output === input && !flushes) return;
  const relative = flushes && cast.ftz ? 1 : Math.abs(output - input) / input;
  addSquares(result.error, relative * magnitude, 1);
  addSquares(result.flushedError, flushes ? magnitude : relative * magnitude, 1);
  result.relativeSum += relative;
  if (relative > result.relativeMax) result.relativeMax = relative;
}

const numbers = new Float64Array(BLOCK_LENGTH);
const scales = new Float64Array(BLOCK_LENGTH);

/** Measures a block with the scalar rounder. */
export function measureScalar(block: Block, dtype: Dtype, job: Job, tally: Tally): void {
  const count = block.stored.length / dtype.bytes;
  decodeInto(block.stored, dtype, numbers);
  for (let index = 0; index < count; index++) {
    numbers[index] = tallyValue(tally, numbers[index]) ? Math.abs(numbers[index]) : 0;
  }
  job.casts.forEach((cast, castIndex) => {
    if (cast.scaling) fillScales(scales, numbers.subarray(0, count), cast, block, job.scale);
    for (let index = 0; index < count; index++) {
      if (numbers[index] > 0)
        tallyCast(tally.casts[castIndex], cast, numbers[index], job.scale, cast.scaling ? scales[index] : 1);
    }
  });
}
