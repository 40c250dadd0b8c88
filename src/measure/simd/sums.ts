/** Tells the kernel of a span's casts, and afterwards takes what it has summed. `assembly/records.ts` is the other side. */

import { type Cast, ROUNDINGS } from "../../numerics/casts.js";
import { isIntegerFormat } from "../../numerics/formats.js";
import { ceilLog2, powerOfTwo } from "../../numerics/powers.js";
import { type Edge, edgesOf, hasNegativeZero } from "../../numerics/rounder.js";
import { addSquares } from "../../numerics/square-sum.js";
import { oncePer } from "../../support/collections.js";
import { addToOctave, type Tally, widenRange } from "../tally.js";
import { loadKernel } from "./kernel.js";

/** The numbers in a `Cast` of the kernel's, and how many of them are sums. */
const FIELDS = 25;
const SUMS = 7;
const SCALE_RULES = [undefined, "amax", "octave-down", "octave-up"];
/** The key of octave 0: float64's bias, less one. */
const OCTAVE_KEY = 1022;

function signed({ at, above }: Edge): number {
  return above ? -at : at;
}

function recordOf(cast: Cast): number[] {
  const { format, scaling } = cast;
  const edges = edgesOf(cast);
  const inner = scaling?.scaleFormat;
  return [
    ...new Array(SUMS).fill(0),
    format.fractionBits,
    format.storageBits,
    Number(isIntegerFormat(format)),
    powerOfTwo(format.minExponent),
    powerOfTwo(format.maxExponent),
    format.minNormal,
    format.max,
    hasNegativeZero(format) ? -0 : 0,
    ...[edges.nonzero, edges.normal, edges.overflow].map(signed),
    ROUNDINGS.indexOf(cast.rounding),
    Number(cast.ftz),
    SCALE_RULES.indexOf(scaling?.rule),
    ...(inner ? [inner.fractionBits, inner.minNormal, inner.minSubnormal, inner.max] : [0, 0, 0, 0]),
  ];
}

const recordsOf = oncePer((casts: readonly Cast[]) => Float64Array.from(casts.flatMap(recordOf)));

/** Comes before any pass that names a cast by its place. */
export function beginSpan(casts: readonly Cast[], tensorAmax: number, lossScale = 1): void {
  const kernel = loadKernel();
  kernel.casts.set(recordsOf(casts));
  kernel.beginSpan(lossScale, tensorAmax);
}

/** Adds all but the count of values. The kernel takes no magnitude whose square float64 could not hold. */
export function takeSums(tally: Tally): void {
  const { sums, casts, octaves } = loadKernel();
  const minAbs = sums[3];
  const maxAbs = sums[4];
  tally.nonzero += sums[0];
  tally.nan += sums[1];
  tally.inf += sums[2];
  widenRange(tally, minAbs, maxAbs);
  addSquares(tally.energy, Math.sqrt(sums[5]), 1);
  for (let place = 0, at = 0; place < tally.casts.length; place++, at += FIELDS) {
    const result = tally.casts[place];
    result.overflow += casts[at];
    result.underflow += casts[at + 1];
    result.subnormal += casts[at + 2];
    addSquares(result.error, Math.sqrt(casts[at + 3]), 1);
    addSquares(result.flushedError, Math.sqrt(casts[at + 4]), 1);
    result.relativeSum += casts[at + 5];
    result.relativeMax = Math.max(result.relativeMax, casts[at + 6]);
  }
  if (maxAbs === 0) return;
  for (let octave = ceilLog2(minAbs), last = ceilLog2(maxAbs); octave <= last; octave++) {
    addToOctave(tally, octave, octaves[octave + OCTAVE_KEY]);
  }
}
