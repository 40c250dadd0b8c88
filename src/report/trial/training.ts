/** What a run asks of a recipe besides its replays: a loss scale for FP16, and an optimizer's step that survives. */

import { parseCast } from "../../numerics/casts.js";
import { RECIPES, type Recipe, type RecipeId } from "../../numerics/recipes.js";
import { greatest } from "../../support/collections.js";
import { printable, quoted, scaleText } from "../../support/text.js";
import { isSixteenBit } from "../../tensor/dtypes.js";
import { whollySkippedRuns } from "../coverage.js";
import { type Scaled, type Window, widthOf } from "../loss-scale.js";
import { breachOf, faultsAmong, type UpdateLoss, updateLosses } from "../optimizer-step.js";
import type { Run } from "../recording/schema.js";
import { isAtChosenScale } from "../selection.js";
import type { Fault } from "./schema.js";

const HARMS = { lost: "lost-updates", vanished: "vanished-state", nonFinite: "non-finite-weights" } as const;

/** Most schedules end at a tenth of their highest rate, or lower. */
const LOW_RATE = 0.2;

/** Why a recipe whose replays hold is not recommended all the same. */
export type Doubt = "step-unmeasured" | "all-skipped" | "needs-scaler" | "unreplayed-overflow" | "first-steps";

export interface Training {
  faults: Fault[];
  /** Null unless the recipe is whole, and the optimizer's step was measured and stays finite. */
  lostUpdates: number | null;
}

function scaleFault(window: Window, message: string): Fault {
  return { code: "loss-scale", allowed: 0, found: null, message, step: window.minSetBy.step };
}

function excludes({ log2Min, log2Max }: Window, scale: number): boolean {
  return Math.log2(scale) < log2Min || Math.log2(scale) > log2Max;
}

function scaleFaults({ stepWindows, hasGradients, scale }: Scaled, style: Recipe["style"]): Fault[] {
  if (!hasGradients || stepWindows.length === 0) return [];
  const narrowest = greatest(stepWindows, (window) => -widthOf(window));
  if (widthOf(narrowest) < 0) {
    const { minSetBy, maxSetBy, log2Min, log2Max } = narrowest;
    const ends = `${quoted(minSetBy.name)} needs at least 2^${log2Min}, and ${quoted(maxSetBy.name)} overflows above 2^${log2Max}`;
    return [scaleFault(narrowest, `no loss scale suits the gradients: ${ends}`)];
  }
  // Where no scale is given, a GradScaler finds one under autocast. It refuses FP16 weights, which then have none.
  const isFixed = ({ minSetBy }: Window): boolean => style === "whole" || !isAtChosenScale(minSetBy);
  const missed = stepWindows.find((window) => isFixed(window) && excludes(window, scale));
  if (!missed) return [];
  const window = `2^${missed.log2Min} to 2^${missed.log2Max}`;
  const message = isAtChosenScale(missed.minSetBy)
    ? `the gradients need a loss scale of ${window}, and a GradScaler refuses FP16 weights`
    : `a loss scale of ${scaleText(scale)} is outside the gradients' window, ${window}`;
  return [scaleFault(missed, message)];
}

function faultOf(loss: UpdateLoss): Fault {
  const breach = breachOf(loss);
  return { code: HARMS[loss.harm], ...breach, message: `${printable(loss.most.optimizer)}'s step ${breach.message}` };
}

/**
 * Whether the learning rate follows a schedule, of which the tried steps saw only the top. A 16-bit weight loses more of
 * each update as the rate falls, so first steps that lose little say nothing of the last.
 */
function hasUnseenDecay({ updates }: Run): boolean {
  const steps = updates.map(({ totals }) => greatest(totals, ({ size }) => size));
  const [first] = steps;
  if (steps.every(({ rate, judgedRate }) => rate === first.rate && rate === judgedRate)) return false;
  const highest = greatest(steps, ({ judgedRate }) => judgedRate).judgedRate;
  return steps.every(({ judgedRate }) => judgedRate > highest * LOW_RATE);
}

export function doubtOf(id: RecipeId, scaled: Scaled, training: boolean, overflows: boolean): Doubt | undefined {
  const { runs = [], stepWindows, hasGradients } = scaled;
  const { format, style } = RECIPES[id];
  const isMeasured =
    runs.some(({ updates }) => updates.length > 0) && runs.every(({ unjudged }) => unjudged.length === 0);
  const trainsWhole = training && style === "whole";
  if (trainsWhole && !isMeasured) return "step-unmeasured";
  if (format === "fp16" && overflows) return "unreplayed-overflow";
  if (format === "fp16" && whollySkippedRuns(scaled).length > 0) return "all-skipped";
  if (!trainsWhole) return undefined;
  // A GradScaler refuses FP16 parameters.
  if (format === "fp16" && hasGradients && stepWindows.some((window) => excludes(window, 1))) return "needs-scaler";
  // The first steps are a run's largest. Models whose first steps lost under 3% still ended well above FP32's loss.
  const isWholeAlready = runs.every(({ updates }) =>
    updates.every(({ totals }) => totals.some(({ dtype }) => isSixteenBit(dtype))),
  );
  return !isWholeAlready || runs.some(hasUnseenDecay) ? "first-steps" : undefined;
}

export function judgeTraining(id: RecipeId, scaled: Scaled): Training {
  const { format, style } = RECIPES[id];
  // A whole recipe narrows every weight, and the optimizer's state with it, whatever the program holds them in.
  const runs = style === "whole" ? (scaled.runs ?? []) : [];
  const losses = runs.flatMap((run) => updateLosses(run, parseCast(format), () => true));
  const lost = losses.filter(({ harm }) => harm === "lost").map(({ share }) => share);
  // A weight that became Inf did not stay where it was, so the share would make a broken step look good.
  const breaks = losses.some(({ harm, share }) => harm === "nonFinite" && share > 0);
  return {
    faults: [...faultsAmong(losses).map(faultOf), ...(format === "fp16" ? scaleFaults(scaled, style) : [])],
    lostUpdates: lost.length > 0 && !breaks ? Math.max(...lost) : null,
  };
}
