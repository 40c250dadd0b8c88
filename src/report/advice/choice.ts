/** Which cast to use: for all the tensors together, and for each by itself. */

import { type CastStats, fits } from "../../measure/stats.js";
import { type Cast, clamps } from "../../numerics/casts.js";
import { keepsInf } from "../../numerics/rounder.js";
import { oncePer } from "../../support/collections.js";
import { unreadShare } from "../coverage.js";
import { estimatedStats } from "../estimates.js";
import { hasOverflowed } from "../noise.js";
import type { Advice, Tensor } from "../schema.js";
import {
  decidingFor,
  followsLossScale,
  isJudged,
  recommendedLog2Scale,
  type Situation,
  scaleOf,
} from "../situation.js";

/** How a cast does on some tensors. */
export interface Standing {
  cast: Cast;
  log2LossScale: number;
  /** Whether the gradients' errors are estimates for the recommended loss scale. */
  lossScaled: boolean;
  /** Infinity for an overflow. */
  worstError: number;
  worst?: Tensor;
  qualifies: boolean;
}

/** A gradient's figures at the recommended loss scale. They are estimates, unless it was measured there. */
export function statsAtRecommended(tensor: Tensor, cast: Cast, situation: Situation): CastStats {
  const measured = tensor.casts[cast.id];
  const measuredAt = Math.log2(scaleOf(tensor, situation));
  const log2Scale = recommendedLog2Scale(tensor, situation);
  if (log2Scale === measuredAt) return measured;
  const estimate = estimatedStats(tensor, cast, 2 ** log2Scale);
  // Scaling up by a power of two keeps an exact value exact.
  const staysExact = measured.verdict === "exact" && Number.isInteger(measuredAt) && log2Scale > measuredAt;
  return staysExact ? { ...estimate, verdict: "exact", error: measured.error } : estimate;
}

/** Whether a mask of Inf would come out as NaN. To saturate is to ask for the largest value instead. */
export function spoilsInf(cast: Cast, { inf }: Tensor): boolean {
  return inf > 0 && (cast.scaling !== null || !(keepsInf(cast) || clamps(cast)));
}

function standingOf(cast: Cast, tensors: readonly Tensor[], situation: Situation): Standing {
  const { usableWindow, overflowOnly, budget, scale } = situation;
  const isScaled = (tensor: Tensor): boolean => followsLossScale(tensor, situation);
  const window = usableWindow?.cast === cast && tensors.some(isScaled) ? usableWindow : undefined;
  const log2LossScale = window?.log2Recommended ?? Math.log2(scale);
  const standing: Standing = { cast, log2LossScale, lossScaled: window !== undefined, worstError: 0, qualifies: true };
  for (const tensor of tensors) {
    if (spoilsInf(cast, tensor)) standing.qualifies = false;
    const rescaled = window !== undefined && isScaled(tensor);
    const stats = rescaled ? statsAtRecommended(tensor, cast, situation) : tensor.casts[cast.id];
    if (overflowOnly.has(tensor) && !hasOverflowed(tensor, stats)) continue;
    const { verdict, error } = stats;
    const l2 = error?.l2 ?? Infinity;
    standing.qualifies &&= (rescaled || fits(verdict)) && l2 <= budget;
    if (l2 > standing.worstError) {
      standing.worstError = l2;
      standing.worst = tensor;
    }
  }
  return standing;
}

export const standings = oncePer((situation: Situation): Standing[] =>
  situation.casts.map((cast) => standingOf(cast, decidingFor(cast, situation), situation)),
);

function byMerit(left: Standing, right: Standing): number {
  return left.cast.bitsPerValue - right.cast.bitsPerValue || left.worstError - right.worstError;
}

/** The qualifying casts, best first: by fewest bits, then lowest error, then the order of `-f`. */
export function ranked(candidates: Standing[]): Standing[] {
  return candidates.filter(({ qualifies }) => qualifies).sort(byMerit);
}

export function onlyOptimizerState({ roles }: Situation): boolean {
  return roles.size === 1 && roles.has("optimizer-state");
}

/** In a file an Inf may be a mask. A recording counts masks apart, so there it is an overflow. */
export function isSpoilt({ nan, inf, estimated }: Tensor): boolean {
  return nan > 0 || (inf > 0 && estimated === true);
}

/** What is left to read of a model whose weights are not, such as its norms and scales, does not speak for it. */
export function isMostlyUnread({ sorted, skipped }: Situation): boolean {
  return unreadShare(sorted, skipped) > 0.5;
}

/** A quantised model has its format. All that is left to choose is what to decode it to, if some cast overflows. */
function needsNoChoice(situation: Situation): boolean {
  return situation.storedAs.length > 0 && standings(situation).every(({ worstError }) => worstError < Infinity);
}

export function recommend(situation: Situation): Advice["recommended"] {
  const { tensors, isBrokenRun } = situation;
  if (tensors.length === 0 || onlyOptimizerState(situation) || tensors.some(isSpoilt) || isBrokenRun) return null;
  if (isMostlyUnread(situation) || needsNoChoice(situation)) return null;
  const [best] = ranked(standings(situation));
  return best ? { cast: best.cast.id, log2LossScale: best.log2LossScale } : null;
}

export function planFor(tensor: Tensor, casts: Cast[], situation: Situation): Advice["plan"][number] {
  const { file, name, role, nan } = tensor;
  const staysAsStored = role === "optimizer-state" || nan > 0 || !isJudged(tensor) || situation.constants.has(tensor);
  const alone = [tensor];
  let best: Standing | undefined;
  for (const cast of staysAsStored ? [] : casts) {
    if (best && cast.bitsPerValue > best.cast.bitsPerValue) continue;
    const standing = standingOf(cast, alone, situation);
    if (standing.qualifies && (!best || byMerit(standing, best) < 0)) best = standing;
  }
  return { file, name, cast: best?.cast.id ?? null, log2LossScale: best?.log2LossScale ?? 0 };
}
