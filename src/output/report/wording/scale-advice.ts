/** The sentences about the loss scale. */

import { fits } from "../../../measure/stats.js";
import { FP32 } from "../../../numerics/formats.js";
import type { Assessment } from "../../../report/assessment.js";
import {
  commonestScale,
  LOG2_DEFAULT_SCALE,
  NARROWEST_USABLE_WINDOW,
  type Window,
  widthOf,
} from "../../../report/loss-scale.js";
import type { Report, Tensor } from "../../../report/schema.js";
import { greatest } from "../../../support/collections.js";
import { counted, grouped, quoted } from "../../../support/text.js";

function windowText({ log2Min, log2Max }: Window): string {
  return `2^${log2Min} to 2^${log2Max}`;
}

/** A dynamic scaler needs only each step's own window. A fixed scale needs them all. */
function acrossSteps(windows: readonly Window[], whole: Window): string[] {
  const narrowest = greatest(windows, (window) => -widthOf(window));
  const steps = counted(windows.length, "step");
  const dynamic = `A dynamic scaler needs only each step's window: the narrowest is ${windowText(narrowest)}, at step ${narrowest.minSetBy.step}.`;
  const { log2Scale, holdsFor } = commonestScale(windows);
  let fixed = `No fixed scale holds for all ${steps}: 2^${log2Scale} holds for ${grouped(holdsFor)}.`;
  if (widthOf(whole) >= 0) fixed = `A fixed scale from ${windowText(whole)} holds for all ${steps}.`;
  return [...(widthOf(narrowest) >= 0 ? [dynamic] : []), ...(holdsFor > 0 ? [fixed] : [])];
}

export function windowSentences({ total }: Report, assessment: Assessment): string[] {
  const { window, hasFp16, hasGradients, usableWindow, windowApplies, tensors } = assessment;
  if (!window || !hasFp16 || assessment.isBrokenRun || assessment.scalerScale) return [];
  if (!hasGradients) {
    const helps = widthOf(window) >= 0 && windowApplies && !fits(total.casts[window.cast.id].verdict);
    return helps
      ? [`If these are gradients, a loss scale from ${windowText(window)} makes FP16 fit: pass --role gradients.`]
      : [];
  }
  const windows = assessment.stepWindows;
  const isOpen = windows.every((own) => widthOf(own) >= 0);
  const tooNarrow =
    isOpen && !usableWindow ? [`A window of under ${2 ** NARROWEST_USABLE_WINDOW}x is too narrow to rely on.`] : [];
  if (windows.length > 1) return [...acrossSteps(windows, window), ...tooNarrow];
  if (!isOpen) return [];
  const setBy = ({ name }: Tensor): string => (tensors.length > 1 ? ` (set by ${quoted(name)})` : "");
  const { log2Min, log2Max, minSetBy, maxSetBy } = window;
  const ends = `FP16 needs a scale of at least 2^${log2Min}${setBy(minSetBy)} and overflows above 2^${log2Max}${setBy(maxSetBy)}.`;
  return [ends, ...tooNarrow];
}

/** A line of PyTorch. It names a scale only if a GradScaler would otherwise start outside the first window. */
export function scalerLine(assessment: Assessment): string | undefined {
  const [first] = assessment.stepWindows;
  if (assessment.scalerScale) return undefined;
  if (first.log2Min <= LOG2_DEFAULT_SCALE && LOG2_DEFAULT_SCALE <= first.log2Max)
    return "scaler = torch.amp.GradScaler()  # finds its own scale";
  // GradScaler keeps its scale in float32.
  if (Math.abs(first.log2Recommended) >= FP32.maxExponent) return undefined;
  return `scaler = torch.amp.GradScaler(init_scale=2**${first.log2Recommended})`;
}
