/** Gives a recording's tensors the figures of each cast. */

import type { Job } from "../../measure/tally.js";
import { groupBy } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { assessLossScale } from "../assessment.js";
import { estimatedStats } from "../estimates.js";
import type { GateSettings } from "../gate/limits.js";
import { type Scaled, widthOf } from "../loss-scale.js";
import { isGradient } from "../roles.js";
import type { Tensor } from "../schema.js";

function log2ScaleOf({ window, hasGradients }: Scaled): number {
  if (!window || !hasGradients) return 0;
  // A scaler never stays at a scale that overflows, so where nothing suits a step it sits at the top.
  return widthOf(window) < 0 ? window.log2Max : window.log2Recommended;
}

function log2ScalesByStep(tensors: readonly Tensor[], { casts, scale }: Job, gate: GateSettings): Map<string, number> {
  const log2Scales = new Map<string, number>();
  for (const [step, own] of groupBy(tensors, (tensor) => String(tensor.step)))
    log2Scales.set(step, log2ScaleOf(assessLossScale({ listed: own, skipped: [], casts, scale, budget: 1 }, gate)));
  return log2Scales;
}

export function checkEstimable(casts: Job["casts"]): void {
  const scaled = casts.find(({ scaling }) => scaling);
  if (scaled) {
    throw new InputError(
      `${scaled.id} is a scaled cast, which depends on the values in each block, and a recording keeps only a histogram.\n` +
        "Save the tensors themselves to scan them with it.",
    );
  }
}

/** Unless `isScaleGiven`, each step's gradients are cast at the scale that FP16 would want for that step. */
export function estimateRecorded(
  tensors: readonly Tensor[],
  job: Job,
  isScaleGiven: boolean,
  gate: GateSettings,
): Tensor[] {
  const { casts, scale } = job;
  if (tensors.length === 0) return [];
  checkEstimable(casts);
  const log2Scales = isScaleGiven ? undefined : log2ScalesByStep(tensors, job, gate);
  const hasGradients = tensors.some(isGradient);
  return tensors.map((tensor) => {
    const log2Chosen = isGradient(tensor) ? log2Scales?.get(String(tensor.step)) : undefined;
    const isChosen = log2Chosen !== undefined;
    const given = hasGradients && !isGradient(tensor) ? 1 : scale;
    const ownScale = isChosen ? 2 ** log2Chosen : given;
    const stats = casts.map((cast) => [cast.id, estimatedStats(tensor, cast, ownScale)]);
    return {
      ...tensor,
      ...((isChosen || ownScale !== scale) && { scale: ownScale }),
      casts: Object.fromEntries(stats),
    };
  });
}
