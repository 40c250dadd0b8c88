/** Gives a recording's tensors the figures of each cast. */

import type { Job } from "../measure/job.js";
import { type Window, widthOf } from "../report/advice/loss-scale.js";
import { estimatedFigures } from "../report/estimates.js";
import { isGradient } from "../report/roles.js";
import type { Tensor } from "../report/schema.js";
import { situationOf } from "../report/situation.js";
import { InputError } from "../support/errors.js";

/** A scaler never stays at a scale that overflows, so where nothing suits a step it sits at the top. */
function log2ScaleOf(window: Window | undefined): number {
  if (!window) return 0;
  return widthOf(window) < 0 ? window.log2Max : window.log2Recommended;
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
export function estimateRecorded(tensors: readonly Tensor[], job: Job, isScaleGiven: boolean): Tensor[] {
  const { casts, scale } = job;
  if (tensors.length === 0) return [];
  checkEstimable(casts);
  const { steps, hasFp16 } = situationOf({ tensors, skipped: [], casts, scale, budget: 1 });
  const windows = new Map(steps.map(({ step, window }) => [step, window]));
  const choosesScale = hasFp16 && !isScaleGiven;
  const hasGradients = tensors.some(isGradient);
  return tensors.map((tensor) => {
    let ownScale = hasGradients && !isGradient(tensor) ? 1 : scale;
    const isChosen = choosesScale && isGradient(tensor);
    if (isChosen) ownScale = 2 ** log2ScaleOf(windows.get(tensor.step ?? 0));
    const figures = casts.map((cast) => [cast.id, estimatedFigures(tensor, cast, ownScale)]);
    return {
      ...tensor,
      ...((isChosen || ownScale !== scale) && { scale: ownScale }),
      casts: Object.fromEntries(figures),
    };
  });
}
