/** What a recorded run shows besides its results: its optimizer's step, its loss scale and its evaluations. */

import { castLabel } from "../../numerics/casts.js";
import { sumOf } from "../../support/collections.js";
import { grouped, printable } from "../../support/text.js";
import { harmText, isInOwnType, isMeasuredCast, type UpdateLoss, unjudgedOptimizers } from "../optimizer-step.js";
import { atSteps, type Rule } from "../wording.js";

export function faultText(fault: UpdateLoss): string {
  return `With ${castLabel(fault.cast.id)} weights, ${printable(fault.most.optimizer)}'s step ${harmText(fault)}.`;
}

export const KEEP_MASTER_WEIGHTS = "Keep the weights in FP32, and run the passes under autocast.";

export const RUN_WARNINGS = {
  "lost-updates": ({ updateFaults }) => {
    const lost = updateFaults.filter(({ harm }) => harm === "lost");
    const worst = lost.find(isInOwnType) ?? lost[0];
    return worst && `${faultText(worst)} ${KEEP_MASTER_WEIGHTS}`;
  },

  "optimizer-state-vanishes": ({ updateFaults }) => {
    const fault = updateFaults.find(({ harm }) => harm !== "lost");
    return fault && `${faultText(fault)} ${KEEP_MASTER_WEIGHTS}`;
  },

  "optimizer-not-judged": ({ runs = [], casts }) => {
    const [first] = unjudgedOptimizers(runs);
    return (
      first &&
      casts.some(isMeasuredCast) &&
      `${printable(first.optimizer)} was not judged: ${printable(first.reason)}. Its weights are 16-bit, which loses small ` +
        "updates unless it keeps master weights, compensates or rounds stochastically."
    );
  },

  "loss-scale-unknown": ({ runs = [] }) => {
    const scaled = runs.flatMap(({ steps }) => steps.filter(({ scaleUnknown }) => scaleUnknown));
    return (
      scaled.length > 0 &&
      `Something other than a GradScaler or DeepSpeed scaled the backward pass${atSteps(scaled)}, so there is no ` +
        "loss-scale window. Record it in BF16, unscaled, to get one."
    );
  },

  "evaluation-in-part": ({ runs = [] }) => {
    const cut = runs.flatMap(({ evaluations }) => evaluations.filter((own) => own.recordedPasses < own.passes));
    if (cut.length === 0) return false;
    const recorded = sumOf(cut, ({ recordedPasses }) => recordedPasses);
    const passes = sumOf(cut, (own) => own.passes);
    return (
      `The recording has ${grouped(recorded)} of the ${grouped(passes)} passes of the evaluation${atSteps(cut)}. ` +
      "To record them all, list the step after it in --steps."
    );
  },
} satisfies Record<string, Rule>;
