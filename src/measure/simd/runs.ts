/** Has the kernel cut a block into runs, the stretches that share a scale, and find their peaks and scales. */
import type { Cast } from "../../numerics/casts.js";
import { powerOfTwo } from "../../numerics/powers.js";
import { lossScaledPeak, type Tiles, tensorScaleOf } from "../../numerics/scaling.js";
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

/** Leaves the peaks in the kernel's `runPeaks`, and gives the number of runs. */
export function findRuns(floats: Floats, start: number, { tiling, known }: Tiles): number {
  const runs = layRuns(tiling, start, floats.length);
  if (!known) {
    lanesOf(floats).findRunPeaks(floats.byteOffset, runs);
    return runs;
  }
  const { runPeaks } = loadKernel();
  let run = 0;
  forEachRun(tiling, start, floats.length, (_from, _to, tile) => {
    runPeaks[run++] = known.peaks[tile - known.first];
  });
  return runs;
}

/** Turns the peaks of the runs into a scaled cast's scales. */
export function scaleRuns(runs: number, cast: Cast, tensorPeak: number, lossScale: number): void {
  const kernel = loadKernel();
  const { format, scaling } = cast;
  if (scaling?.rule !== "peak") {
    const most = scaling?.rule === "octave-up" ? format.max : Infinity;
    kernel.scaleByOctave(runs, lossScale, powerOfTwo(format.maxExponent), most);
  } else if (scaling.scaleFormat) {
    const { fractionBits, minNormal, minSubnormal, max } = scaling.scaleFormat;
    const tensorScale = tensorScaleOf(lossScaledPeak(tensorPeak, lossScale), format, scaling.scaleFormat);
    kernel.scaleInTwoLevels(runs, lossScale, format.max, tensorScale, fractionBits, minNormal, minSubnormal, max);
  } else kernel.scaleByPeak(runs, lossScale, format.max, cast.rounding === "toward-zero");
}
