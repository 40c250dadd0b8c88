/** The loss scales at which a format holds every tensor, worked out from the histograms alone. */

import { type Cast, unitRoundoff } from "../../numerics/casts.js";
import { ceilLog2, powerOfTwo } from "../../numerics/powers.js";
import { headroom } from "../../numerics/rounder.js";
import { greatest } from "../../support/collections.js";
import type { Tensor } from "../schema.js";

/** Gradients move by some octaves during training, so a narrower window is not worth recommending. */
export const NARROWEST_USABLE_WINDOW = 8;
/**
 * The error doubles with each octave of scale that is lost, so leaning this far makes the estimate of the lowest
 * scale at most 1 too low, where chance would otherwise make it too high as often.
 */
const OPTIMISM = 0.95;
/** The mean square of values spread over (1/2, 1]. */
const OCTAVE_MEAN_SQUARE = 0.54;

export interface Window {
  cast: Cast;
  /** Greater than `log2Max` when no scale suits every tensor. */
  log2Min: number;
  log2Max: number;
  log2Recommended: number;
  minSetBy: Tensor;
  maxSetBy: Tensor;
}

/** The L2 error to expect of the tensor times 2^k, if each value lies anywhere within its step. Overflow is not counted. */
export function estimatedError(tensor: Tensor, cast: Cast, k: number): number {
  if (tensor.nonzero === 0) return 0;
  const { minExponent, fractionBits } = cast.format;
  const towardZero = cast.rounding === "toward-zero";
  // Everything is in units of the top octave, so that no square overflows.
  const top = ceilLog2(tensor.maxAbs);
  let error = 0;
  let leastEnergy = 0;
  for (const key in tensor.histogram) {
    const octave = Number(key);
    const count = tensor.histogram[key];
    const square = powerOfTwo(2 * (octave - top));
    const log2Step = Math.max(octave - 1, minExponent - k) - fractionBits;
    const lost = cast.ftz ? octave <= minExponent - k : octave <= log2Step - (towardZero ? 0 : 1);
    error += count * (lost ? OCTAVE_MEAN_SQUARE * square : powerOfTwo(2 * (log2Step - top)) / (towardZero ? 3 : 12));
    leastEnergy += (count * square) / 4;
  }
  const energy = (tensor.rms / powerOfTwo(top - 1) / 2) ** 2 * (tensor.nonzero + tensor.zeros);
  return error === 0 ? 0 : Math.min(Math.sqrt(error / Math.max(energy, leastEnergy)), 1);
}

/** Undefined when every tensor is all zeros. */
export function lossScaleWindow(candidates: readonly Tensor[], cast: Cast): Window | undefined {
  const tensors = candidates.filter(({ nonzero }) => nonzero > 0);
  if (tensors.length === 0) return undefined;
  const maxSetBy = greatest(tensors, ({ maxAbs }) => maxAbs);
  const log2Max = headroom(maxSetBy.maxAbs, cast);
  // At this scale even the largest value underflows.
  let log2Min = ceilLog2(cast.format.minSubnormal) - ceilLog2(maxSetBy.maxAbs) - 1;
  for (const tensor of tensors) {
    while (estimatedError(tensor, cast, log2Min) * OPTIMISM > unitRoundoff(cast)) log2Min++;
  }
  const minSetBy = greatest(tensors, (tensor) => estimatedError(tensor, cast, log2Min - 1));
  const middle = Math.floor((log2Min + log2Max) / 2);
  const log2Recommended = log2Max >= 0 ? Math.max(middle, 0) : middle;
  return { cast, log2Min, log2Max, log2Recommended, minSetBy, maxSetBy };
}
