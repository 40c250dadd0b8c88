/** Measures a span block by block, in the narrowest lanes that give the right answer. */

import type { Cast } from "../../numerics/casts.js";
import { isPowerOfTwo, powerOfTwo } from "../../numerics/powers.js";
import { type Dtype, fitsFloat32 } from "../../tensor/dtypes.js";
import { measureScalar } from "../scalar.js";
import { type Block, blocksOf, type Span } from "../spans.js";
import type { Job, Tally } from "../tally.js";
import { dropNonFinite, floatsOf, lanesOf, largestOf } from "./floats.js";
import { BLOCK_LENGTH, loadKernel, READ_BYTES } from "./kernel.js";
import { findRuns } from "./runs.js";

/** Float64 lanes take magnitudes up to this many octaves from 1, which leaves room for a loss scale and a square. */
const DOUBLE_OCTAVES = 200;
/** Counting octaves in pairs saves time only if it outweighs emptying a table of 65,536 pairs. */
const PAIRS_FROM = 2 ** 18;
/**
 * Sums in float32 are good to 3e-5, and an error must stay that far from the unit roundoff for the verdict
 * to be sure. Up to this many fraction bits it does.
 */
const MOST_SINGLE_FRACTION_BITS = 12;

function suitsSingles({ format, scaling, rounding, ftz }: Cast, lossScale: number): boolean {
  if (!isPowerOfTwo(lossScale)) return false;
  if (!scaling) return format.fractionBits <= MOST_SINGLE_FRACTION_BITS;
  // Truncating and flushing jump at an edge, so their errors need the exact quotient too.
  return format.storageBits <= 8 && format.exponentBits <= 5 && rounding !== "toward-zero" && !ftz;
}

function measureBlock(
  block: Block,
  dtype: Dtype,
  job: Job,
  places: number[],
  countsPairs: boolean,
  tally: Tally,
): void {
  const kernel = loadKernel();
  const { single, double, doubles } = kernel;
  const floats = floatsOf(block.stored, dtype);
  let largest = largestOf(floats);
  const dropped = largest < Infinity ? undefined : dropNonFinite(floats);
  if (dropped) largest = largestOf(floats);
  if (kernel.results[0] < powerOfTwo(-DOUBLE_OCTAVES) || largest > powerOfTwo(DOUBLE_OCTAVES)) {
    measureScalar(block, dtype, job, tally);
    return;
  }
  tally.nan += dropped?.nan ?? 0;
  tally.inf += dropped?.inf ?? 0;
  if (largest === 0) return;

  // Casts that tile alike share their amaxes.
  let tiledAs: Cast["scaling"] = null;
  let runs = 0;
  const scaleRuns = (place: number): number => {
    const { id, scaling } = job.casts[place];
    if (tiledAs?.rows !== scaling?.rows || tiledAs?.columns !== scaling?.columns)
      runs = findRuns(floats, block.start, block.tiles[id]);
    tiledAs = scaling;
    kernel.scaleRuns(place, runs);
    return runs;
  };

  const isSingle = lanesOf(floats) === single;
  const isPrepared = isSingle && kernel.prepareSingles(countsPairs);
  const forDoubles: number[] = [];
  for (const place of places) {
    const cast = job.casts[place];
    if (!isPrepared || !suitsSingles(cast, job.scale)) forDoubles.push(place);
    else if (!cast.scaling) single.castBlock(place);
    else if (!kernel.castRuns(place, scaleRuns(place))) forDoubles.push(place);
  }
  if (isPrepared && forDoubles.length === 0) return;

  if (isSingle) {
    doubles.set(floats);
    double.survey(doubles.byteOffset, 8 * floats.length);
  }
  kernel.prepareDoubles(isPrepared);
  for (const place of forDoubles) {
    if (job.casts[place].scaling) kernel.spreadScales(scaleRuns(place));
    double.castBlock(place);
  }
}

/** Measures the casts at `places` in the job. What the kernel cannot take goes straight to `tally`. */
export function measureBlocks(span: Span, job: Job, places: number[], tally: Tally): void {
  const kernel = loadKernel();
  const { dtype } = span.values;
  const casts = places.map((place) => job.casts[place]);
  const countsPairs = span.count >= PAIRS_FROM;
  if (countsPairs) kernel.patterns.fill(0);
  const isPlain =
    dtype.bytes === 4 && fitsFloat32(dtype) && casts.every((cast) => !cast.scaling && suitsSingles(cast, job.scale));
  const blockBytes = BLOCK_LENGTH * dtype.bytes;
  for (const piece of blocksOf(span, casts, kernel.stored, isPlain ? READ_BYTES / 4 : BLOCK_LENGTH)) {
    const { byteOffset, length } = piece.stored;
    for (let at = 0; at < length; at += blockBytes) {
      if (isPlain) at += kernel.measurePlainBlocks(byteOffset + at, length - at, casts.length, countsPairs);
      if (at === length) break;
      const block = isPlain ? { ...piece, stored: piece.stored.subarray(at, at + blockBytes) } : piece;
      measureBlock(block, dtype, job, places, countsPairs, tally);
    }
  }
  if (countsPairs) kernel.foldOctavePairs();
}
