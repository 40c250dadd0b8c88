/** Has the kernel round a block. */
import { type Cast, ROUNDINGS } from "../../numerics/casts.js";
import { powerOfTwo } from "../../numerics/powers.js";
import { hasNegativeZero } from "../../numerics/rounder.js";
import type { ScaleContext } from "../../numerics/scaling.js";
import { type Floats, lanesOf } from "./floats.js";
import { loadKernel } from "./kernel.js";
import { findRuns, scaleRuns } from "./runs.js";

/** Leaves the results in the kernel. Those of NaN and Inf mean nothing, and an overflow is always clamped. */
export function roundBlock(floats: Floats, cast: Cast, block: ScaleContext): void {
  const { format, scaling } = cast;
  const count = floats.length;
  const runs = scaling
    ? findRuns(floats, block.start, block.tiles[cast.id])
    : loadKernel().layRuns(count, count, count, count, count);
  if (scaling) scaleRuns(runs, cast, block.tensorAmax, 1);
  lanesOf(floats).roundRuns(
    floats.byteOffset,
    runs,
    scaling !== null,
    format.fractionBits,
    powerOfTwo(format.minExponent),
    format.max,
    ROUNDINGS.indexOf(cast.rounding),
    cast.ftz ? format.minNormal : 0,
    hasNegativeZero(format) ? -0 : 0,
  );
}
