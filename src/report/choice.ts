/** Which cast to use: for all the tensors together, and for each by itself. */

import { type CastStats, fits } from "../measure/stats.js";
import { type Cast, clamps } from "../numerics/casts.js";
import { keepsInf } from "../numerics/rounder.js";
import { bitsPerValueIn, unreadShare } from "./coverage.js";
import { estimatedStats } from "./estimates.js";
import { recommendedLog2Scale, type Scaled } from "./loss-scale.js";
import { type UpdateLoss, updateFaultsOf } from "./optimizer-step.js";
import type { Tensor } from "./schema.js";
import { decidingFor, followsLossScale, hasNonFinite, isJudged, isNoise, scaleOf } from "./selection.js";

/** How a cast does on some tensors. */
export interface CastScore {
  readonly cast: Cast;
  /** With the scales that these tensors need. */
  readonly bitsPerValue: number;
  readonly log2LossScale: number;
  /** Whether the gradients' errors are estimates for the recommended loss scale. */
  readonly lossScaled: boolean;
  /** Infinity for an overflow. */
  readonly worstError: number;
  readonly worst?: Tensor;
  readonly qualifies: boolean;
}

/** Why no cast is recommended, however well it scores. */
export type Obstacle = "broken-run" | "nothing-judged" | "non-finite" | "only-state" | "mostly-unread" | "quantised";

export interface Choice {
  /** One for each cast. */
  readonly scores: readonly CastScore[];
  readonly obstacle?: Obstacle;
  /** A cast that spoils a recorded optimizer's step is not recommended, though its results qualify. */
  readonly updateFaults: readonly UpdateLoss[];
  /** Those that can be recommended, best first: by fewest bits, then lowest error, then the order of `-f`. */
  readonly ranked: readonly CastScore[];
  /** What is left to read of a model whose weights are not, such as its norms and scales, does not speak for it. */
  readonly isMostlyUnread: boolean;
}

/** A gradient's figures at the recommended loss scale. They are estimates, unless it was measured there. */
export function statsAtRecommended(tensor: Tensor, cast: Cast, scaled: Scaled): CastStats {
  const measured = tensor.casts[cast.id];
  const measuredAt = Math.log2(scaleOf(tensor, scaled));
  const log2Scale = recommendedLog2Scale(tensor, scaled);
  if (log2Scale === measuredAt) return measured;
  const estimate = estimatedStats(tensor, cast, 2 ** log2Scale);
  // Scaling up by a power of two keeps an exact value exact.
  const staysExact = measured.verdict === "exact" && Number.isInteger(measuredAt) && log2Scale > measuredAt;
  return staysExact ? { ...estimate, verdict: "exact", error: measured.error } : estimate;
}

/** Whether a mask of Inf would come out as NaN. To saturate is to ask for the largest value instead. */
export function turnsInfToNan(cast: Cast, { inf }: Tensor): boolean {
  return inf > 0 && (cast.scaling !== null || !(keepsInf(cast) || clamps(cast)));
}

type Scoring = { -readonly [Field in keyof CastScore]: CastScore[Field] };

function emptyScore(cast: Cast, bitsPerValue: number, log2LossScale: number): Scoring {
  return { cast, bitsPerValue, log2LossScale, lossScaled: false, worstError: 0, worst: undefined, qualifies: true };
}

function addTo(score: Scoring, tensor: Tensor, scaled: Scaled): void {
  const { cast } = score;
  const { usableWindow: window, budget } = scaled;
  const rescaled = window?.cast === cast && followsLossScale(tensor, scaled);
  if (rescaled) {
    score.lossScaled = true;
    score.log2LossScale = window.log2Recommended;
  }
  if (turnsInfToNan(cast, tensor)) score.qualifies = false;
  const stats = rescaled ? statsAtRecommended(tensor, cast, scaled) : tensor.casts[cast.id];
  if (isNoise(tensor, stats, scaled)) return;
  const l2 = stats.error?.l2 ?? Infinity;
  score.qualifies &&= (rescaled || fits(stats.verdict)) && l2 <= budget;
  if (l2 > score.worstError) {
    score.worstError = l2;
    score.worst = tensor;
  }
}

/** The casts that are judged by the same tensors share one pass over them. */
function scoresOf(scaled: Scaled): CastScore[] {
  const { casts, scale, deciding, quantisable } = scaled;
  const scores = casts.map((cast) =>
    emptyScore(cast, bitsPerValueIn(cast, decidingFor(cast, scaled)), Math.log2(scale)),
  );
  for (const tensors of new Set([deciding, quantisable])) {
    const own = scores.filter(({ cast }) => decidingFor(cast, scaled) === tensors);
    for (const tensor of tensors) for (const score of own) addTo(score, tensor, scaled);
  }
  return scores;
}

function byMerit(left: CastScore, right: CastScore): number {
  return left.bitsPerValue - right.bitsPerValue || left.worstError - right.worstError;
}

function obstacleOf(scaled: Scaled, scores: CastScore[], isMostlyUnread: boolean): Obstacle | undefined {
  const { isBrokenRun, tensors, nonFinite, roles, storedAs } = scaled;
  if (isBrokenRun) return "broken-run";
  if (tensors.length === 0) return "nothing-judged";
  if (nonFinite.some(hasNonFinite)) return "non-finite";
  if (roles.size === 1 && roles.has("optimizer-state")) return "only-state";
  if (isMostlyUnread) return "mostly-unread";
  // A quantised model has its format. All that is left to choose is what to decode it to, if some cast overflows.
  return storedAs.length > 0 && scores.every(({ worstError }) => worstError < Infinity) ? "quantised" : undefined;
}

export function choose(scaled: Scaled): Choice {
  const scores = scoresOf(scaled);
  const isMostlyUnread = unreadShare(scaled.sorted, scaled.skipped) > 0.5;
  const obstacle = obstacleOf(scaled, scores, isMostlyUnread);
  const updateFaults = updateFaultsOf(scaled.runs ?? [], scaled.casts);
  const holding = scores.filter(
    ({ cast, qualifies }) => qualifies && !updateFaults.some((fault) => fault.cast === cast),
  );
  const ranked = obstacle ? [] : holding.sort(byMerit);
  return { scores, obstacle, updateFaults, ranked, isMostlyUnread };
}

/** The best of the allowed casts for one tensor. Undefined if it should stay as stored. */
export function chooseFor(
  tensor: Tensor,
  allows: (cast: Cast, bits: number) => boolean,
  scaled: Scaled,
): CastScore | undefined {
  if (tensor.role === "optimizer-state" || tensor.nan > 0 || !isJudged(tensor) || scaled.constants.has(tensor))
    return undefined;
  const alone = [tensor];
  const log2Scale = Math.log2(scaled.scale);
  let best: CastScore | undefined;
  for (const cast of scaled.casts) {
    const bits = bitsPerValueIn(cast, alone);
    if ((best && bits > best.bitsPerValue) || !allows(cast, bits)) continue;
    const score = emptyScore(cast, bits, log2Scale);
    addTo(score, tensor, scaled);
    if (score.qualifies && (!best || byMerit(score, best) < 0)) best = score;
  }
  return best;
}
