/**
 * All that is concluded from the measurements. It is made once and never changed: the advice, the findings, the gate
 * and every kind of report read it.
 */

import { pool } from "../measure/pooling.js";
import type { Stats } from "../measure/stats.js";
import { type Choice, choose } from "./choice.js";
import { type ConstantLosses, constantLosses } from "./constants.js";
import { type GateSettings, hasGate, wouldPass } from "./gate/limits.js";
import { type Scaled, THIN_HEADROOM, widthOf, withLog2Recommended, withWindows } from "./loss-scale.js";
import { takesLossScale } from "./roles.js";
import type { Tensor } from "./schema.js";
import { type Facts, select } from "./selection.js";
import type { TrialAssessment } from "./trial/trial.js";

export interface Assessment extends Scaled, Choice, ConstantLosses {
  /** Over all the tensors. What it does not have, none of them needs to be searched for. */
  readonly total: Stats;
  /** Whether `--scale` has room at both ends of the window, and passes any gate. The middle is then no better. */
  readonly keepsScale: boolean;
  readonly trial?: TrialAssessment;
}

/** The recommended scale or, where the gate's limits leave that no room, the middle of those that pass. */
export function passingLog2Scale(scaled: Scaled, settings: GateSettings): number | undefined {
  const { window, windowApplies, hasFp16 } = scaled;
  if (!window || !windowApplies || !hasFp16 || widthOf(window) < 0) return undefined;
  const { cast, log2Min, log2Max, log2Recommended } = window;
  const tensors = scaled.tensors.filter((tensor) => takesLossScale(tensor) && !tensor.scaleUnknown);
  const passes = (k: number): boolean => tensors.every((tensor) => wouldPass(tensor, cast, scaled, settings, 2 ** k));
  // The errors are estimates, so a scale counts only if the one below it passes too.
  if (passes(log2Recommended) && passes(log2Recommended - 1)) return log2Recommended;
  const passing = Array.from({ length: log2Max - log2Min + 1 }, (_, index) => log2Min + index).filter(passes);
  return passing[passing.length >> 1];
}

/** Advice that the gate would fail is no advice, so the gate may move the recommended loss scale. */
export function assessLossScale(facts: Facts, gate: GateSettings): Scaled {
  const scaled = withWindows(select(facts));
  const passing = hasGate(gate) ? passingLog2Scale(scaled, gate) : undefined;
  return passing === undefined ? scaled : withLog2Recommended(scaled, passing);
}

function keepsScale(scaled: Scaled, gate: GateSettings): boolean {
  const { usableWindow: window, scale } = scaled;
  const k = Math.log2(scale);
  if (!window || k === 0 || k < window.log2Min + 1 || k > window.log2Max - THIN_HEADROOM) return false;
  const passes = (tensor: Tensor): boolean => wouldPass(tensor, window.cast, scaled, gate, scale);
  return !hasGate(gate) || scaled.tensors.filter(takesLossScale).every(passes);
}

export function assess(facts: Facts, gate: GateSettings): Assessment {
  const scaled = assessLossScale(facts, gate);
  const total = pool(scaled.sorted, facts.casts);
  const choice = choose(scaled);
  const losses = constantLosses(scaled, total, choice.ranked.at(0)?.cast ?? facts.casts[0]);
  return { ...scaled, ...choice, ...losses, total, keepsScale: keepsScale(scaled, gate) };
}
