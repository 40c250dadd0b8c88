/** Has the kernel cut a block into runs, the stretches that share a scale, find their amaxes, and round them. */
import type { Cast } from "../../numerics/casts.js";
import type { ScaleContext, Tiles } from "../../numerics/scaling.js";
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

/** Leaves the results in the kernel. Those of NaN and Inf mean nothing, and an overflow is always clamped. */
export function roundBlock(floats: Floats, cast: Cast, place: number, block: ScaleContext): void {
  const kernel = loadKernel();
  const count = floats.length;
  const runs = cast.scaling
    ? findRuns(floats, block.start, block.tiles[cast.id])
    : kernel.layRuns(count, count, count, count, count);
  if (cast.scaling) kernel.scaleRuns(place, runs);
  lanesOf(floats).roundRuns(place, floats.byteOffset, runs);
}
