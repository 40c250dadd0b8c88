/**
 * All that is concluded from the measurements. It is made once and never changed: the advice, the findings, the gate
 * and every kind of report read it.
 */

import { type Choice, choose } from "./choice.js";
import { type ConstantLosses, constantLosses } from "./constants.js";
import { type GateSettings, hasGate } from "./gate/limits.js";
import { passingLog2Scale } from "./gate/passing.js";
import { type Scaled, withLog2Recommended, withWindows } from "./loss-scale.js";
import { type Facts, select } from "./selection.js";
import type { TrialSettings } from "./trial/selecting.js";
import { assessTrial, type TrialAssessment } from "./trial/trial.js";

export type Assessment = Scaled & Choice & ConstantLosses & { readonly trial?: TrialAssessment };

/** Advice that the gate would fail is no advice, so the gate may move the recommended loss scale. */
export function assessLossScale(facts: Facts, gate: GateSettings): Scaled {
  const scaled = withWindows(select(facts));
  const passing = hasGate(gate) ? passingLog2Scale(scaled, gate) : undefined;
  return passing === undefined ? scaled : withLog2Recommended(scaled, passing);
}

export function assess(facts: Facts, gate: GateSettings, settings: TrialSettings): Assessment {
  const scaled = assessLossScale(facts, gate);
  const choice = choose(scaled);
  const trial = assessTrial(scaled, settings);
  return { ...scaled, ...choice, trial, ...constantLosses(scaled, choice.ranked.at(0)?.cast ?? facts.casts[0]) };
}
