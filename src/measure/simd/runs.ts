/** Has the kernel cut a block into runs, the stretches that share a scale, and find their amaxes and scales. */
import type { Cast } from "../../numerics/casts.js";
import { powerOfTwo } from "../../numerics/powers.js";
import { lossScaledAmax, type Tiles, tensorScaleOf } from "../../numerics/scaling.js";
import { forEachRun, type Tiling } from "../../numerics/tiling.js";
import { type Floats, lanesOf } from "./floats.js";
import { loadKernel } from "./kernel.js";

/** Gives the number of runs. They are those of `forEachRun`. */
function layRuns({ rowLength, tileWidth }: Tiling, start: number, count: number): number {
  const column = start % rowLength;
  return loadKernel().layRuns(
    count,
    Math.min(rowLength, count),
    Math.min(tileWidth, count),
    Math.min(rowLength - column, count),
    Math.min(tileWidth - (column % tileWidth), count),
  );
}

/** Leaves the amaxes in the kernel's `runAmaxes`, and gives the number of runs. */
export function findRuns(floats: Floats, start: number, { tiling, known }: Tiles): number {
  const runs = layRuns(tiling, start, floats.length);
  if (!known) {
    lanesOf(floats).findRunAmaxes(floats.byteOffset, runs);
    return runs;
  }
  const { runAmaxes } = loadKernel();
  let run = 0;
  forEachRun(tiling, start, floats.length, (_from, _to, tile) => {
    runAmaxes[run++] = known.amaxes[tile - known.first];
  });
  return runs;
}

/** Turns the amaxes of the runs into a scaled cast's scales. */
export function scaleRuns(runs: number, cast: Cast, tensorAmax: number, lossScale: number): void {
  const kernel = loadKernel();
  const { format, scaling } = cast;
  if (scaling?.rule !== "amax") {
    const most = scaling?.rule === "octave-up" ? format.max : Infinity;
    kernel.scaleByOctave(runs, lossScale, powerOfTwo(format.maxExponent), most);
  } else if (scaling.scaleFormat) {
    const { fractionBits, minNormal, minSubnormal, max } = scaling.scaleFormat;
    const tensorScale = tensorScaleOf(lossScaledAmax(tensorAmax, lossScale), format, scaling.scaleFormat);
    kernel.scaleInTwoLevels(runs, lossScale, format.max, tensorScale, fractionBits, minNormal, minSubnormal, max);
  } else kernel.scaleByAmax(runs, lossScale, format.max, cast.rounding === "toward-zero");
}
