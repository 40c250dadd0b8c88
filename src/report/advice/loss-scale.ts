/** The loss scales at which a format holds every tensor, worked out from the histograms alone. */

import { type Cast, unitRoundoff } from "../../numerics/casts.js";
import { ceilLog2 } from "../../numerics/powers.js";
import { headroom } from "../../numerics/rounder.js";
import { byFrequency, greatest } from "../../support/collections.js";
import { estimatedError } from "../estimates.js";
import type { Tensor } from "../schema.js";

/** In real runs the window's top is right, and its bottom is cautious by 3 octaves or more. So this is room enough. */
export const NARROWEST_USABLE_WINDOW = 2;
/** Where a GradScaler starts, unless it is told otherwise. */
export const LOG2_DEFAULT_SCALE = 16;
/**
 * The error doubles with each octave of scale that is lost, so leaning this far makes the estimate of the lowest
 * scale at most 1 too low, where chance would otherwise make it too high as often.
 */
const OPTIMISM = 0.95;

export interface Window {
  cast: Cast;
  /** Greater than `log2Max` when no scale suits every tensor. */
  log2Min: number;
  log2Max: number;
  log2Recommended: number;
  minSetBy: Tensor;
  maxSetBy: Tensor;
}

export function widthOf({ log2Min, log2Max }: Pick<Window, "log2Min" | "log2Max">): number {
  return log2Max - log2Min;
}

function middleOf(log2Min: number, log2Max: number): number {
  const middle = Math.floor((log2Min + log2Max) / 2);
  return log2Max >= 0 ? Math.max(middle, 0) : middle;
}

/** Undefined when every tensor is all zeros. Those in `overflowOnly` can set only the top. */
export function lossScaleWindow(
  candidates: readonly Tensor[],
  cast: Cast,
  overflowOnly: ReadonlySet<Tensor>,
): Window | undefined {
  const all = candidates.filter(({ nonzero }) => nonzero > 0);
  if (all.length === 0) return undefined;
  const maxSetBy = greatest(all, ({ maxAbs }) => maxAbs);
  const counting = all.filter((tensor) => !overflowOnly.has(tensor));
  const tensors = counting.length > 0 ? counting : [maxSetBy];
  const log2Max = headroom(maxSetBy.maxAbs, cast);
  // At this scale even the largest value underflows.
  let log2Min = ceilLog2(cast.format.minSubnormal) - ceilLog2(maxSetBy.maxAbs) - 1;
  for (const tensor of tensors) {
    while (estimatedError(tensor, cast, log2Min) * OPTIMISM > unitRoundoff(cast)) log2Min++;
  }
  const minSetBy = greatest(tensors, (tensor) => estimatedError(tensor, cast, log2Min - 1));
  return { cast, log2Min, log2Max, log2Recommended: middleOf(log2Min, log2Max), minSetBy, maxSetBy };
}

/** The scale that lies in the most windows, and in how many. Of several, it is the middle one. */
export function commonestScale(windows: readonly Window[]): { log2Scale: number; holdsFor: number } {
  const open = windows.flatMap(({ log2Min, log2Max }) =>
    Array.from({ length: Math.max(log2Max - log2Min + 1, 0) }, (_, index) => log2Min + index),
  );
  const counts = byFrequency(open);
  const holdsFor = counts[0]?.[1] ?? 0;
  const best = counts
    .filter(([, count]) => count === holdsFor)
    .map(([k]) => k)
    .sort((left, right) => left - right);
  return { log2Scale: best[(best.length - 1) >> 1] ?? 0, holdsFor };
}
