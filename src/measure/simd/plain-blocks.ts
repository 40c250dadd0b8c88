/** Has the kernel measure the blocks that need no decision, without coming back between them. */

import { addSquares } from "../../numerics/square-sum.js";
import { oncePer } from "../../support/collections.js";
import type { Job } from "../tally.js";
import { type Tally, widenRange } from "../tally.js";
import { plansFor, raiseRelativeMax, signed } from "./cast.js";
import { loadKernel } from "./kernel.js";

/** The numbers in a `PlainCast` of the kernel's. */
const FIELDS = 10;

interface PlainJob {
  /** As the kernel's `plainCasts` start out. */
  casts: Float64Array;
  /** No cast overflows up to this. */
  mostAmax: number;
}

export const plainJobOf = oncePer((job: Job): PlainJob | undefined => {
  const plans = plansFor(job);
  const isPlain = plans.every(
    ({ single, cast }) => single && !cast.scaling && !cast.ftz && cast.rounding !== "toward-zero",
  );
  if (!isPlain || plans.length === 0) return undefined;
  const casts = new Float64Array(FIELDS * plans.length);
  plans.forEach(({ cast: { format }, edges }, index) => {
    casts.set([format.fractionBits, format.minNormal, signed(edges.nonzero), signed(edges.normal)], FIELDS * index);
  });
  return { casts, mostAmax: Math.min(...job.casts.map(({ format }) => format.max)) };
});

/** Tallies the float32 blocks at the start of `stored`, which lies in the kernel's memory, and gives their bytes. */
export function measurePlainBlocks(
  stored: Uint8Array,
  { casts, mostAmax }: PlainJob,
  lossScale: number,
  countsPairs: boolean,
  tally: Tally,
): number {
  const kernel = loadKernel();
  const { results, plainCasts: sums } = kernel;
  sums.set(casts);
  const count = tally.casts.length;
  const bytes = kernel.measurePlainBlocks(stored.byteOffset, stored.length, count, lossScale, mostAmax, countsPairs);
  tally.count += bytes / 4;
  widenRange(tally, results[0], results[1]);
  addSquares(tally.energy, Math.sqrt(results[2]), 1);
  tally.nonzero += results[3];
  for (let index = 0, at = 4; index < count; index++, at += FIELDS) {
    const result = tally.casts[index];
    result.underflow += sums[at];
    result.subnormal += sums[at + 1];
    addSquares(result.error, Math.sqrt(sums[at + 2]), 1);
    addSquares(result.flushedError, Math.sqrt(sums[at + 3]), 1);
    result.relativeSum += sums[at + 4];
    raiseRelativeMax(result, sums[at], sums[at + 5]);
  }
  return bytes;
}
