/** The sentences about the loss scale. */

import { fits } from "../../../measure/stats.js";
import { FP32 } from "../../../numerics/formats.js";
import {
  commonestScale,
  LOG2_DEFAULT_SCALE,
  NARROWEST_USABLE_WINDOW,
  type Window,
  widthOf,
} from "../../../report/advice/loss-scale.js";
import { scaleBesideGradients } from "../../../report/advice/training-findings.js";
import type { Report, Tensor } from "../../../report/schema.js";
import { type Situation, stepWindows } from "../../../report/situation.js";
import { greatest } from "../../../support/collections.js";
import { counted, grouped, quoted } from "../../../support/text.js";

function windowText({ log2Min, log2Max }: Window): string {
  return `2^${log2Min} to 2^${log2Max}`;
}

/** A dynamic scaler needs only each step's own window. A fixed scale needs them all. */
function acrossSteps(windows: Window[], whole: Window): string[] {
  const narrowest = greatest(windows, (window) => -widthOf(window));
  const steps = counted(windows.length, "step");
  const dynamic =
    `A dynamic scaler needs only each step's own window, and loses one step to a spike. The narrowest is ` +
    `${windowText(narrowest)}, at step ${narrowest.minSetBy.step}.`;
  const { log2Scale, holdsFor } = commonestScale(windows);
  let fixed = `No fixed scale holds for all ${steps}: 2^${log2Scale} holds for ${grouped(holdsFor)}.`;
  if (widthOf(whole) >= 0) fixed = `A fixed scale from ${windowText(whole)} holds for all ${steps}.`;
  return [...(widthOf(narrowest) >= 0 ? [dynamic] : []), ...(holdsFor > 0 ? [fixed] : [])];
}

export function windowSentences({ total, advice }: Report, situation: Situation): string[] {
  const { window, hasFp16, hasGradients, usableWindow, windowApplies, tensors } = situation;
  if (!window || !hasFp16 || scaleBesideGradients(situation)) return [];
  if (!hasGradients) {
    const helps = widthOf(window) >= 0 && windowApplies && !fits(total.casts[window.cast.id].verdict);
    return helps
      ? [`If these are gradients, a loss scale from ${windowText(window)} makes FP16 fit: pass --role gradients.`]
      : [];
  }
  const windows = stepWindows(situation);
  const isOpen = windows.every((own) => widthOf(own) >= 0);
  const tooNarrow =
    isOpen && !usableWindow ? [`A window of under ${NARROWEST_USABLE_WINDOW} octaves is too narrow to rely on.`] : [];
  if (windows.length > 1) return [...acrossSteps(windows, window), ...tooNarrow];
  if (!isOpen) return [];
  const setBy = ({ name }: Tensor): string => (tensors.length > 1 ? ` (set by ${quoted(name)})` : "");
  const { log2Min, log2Max, minSetBy, maxSetBy } = window;
  const ends = `FP16 needs a scale of at least 2^${log2Min}${setBy(minSetBy)} and overflows above 2^${log2Max}${setBy(maxSetBy)}.`;
  const namesAScale = usableWindow && advice.recommended?.cast === window.cast.id && window.log2Recommended !== 0;
  return [
    ends,
    ...(namesAScale ? [`2^${window.log2Recommended} is for a fixed scale: a GradScaler finds its own.`] : tooNarrow),
  ];
}

/** A line of PyTorch. It names a scale only if a GradScaler would otherwise start outside the first window. */
export function scalerLine(situation: Situation): string | undefined {
  const [first] = stepWindows(situation);
  if (scaleBesideGradients(situation)) return undefined;
  if (first.log2Min <= LOG2_DEFAULT_SCALE && LOG2_DEFAULT_SCALE <= first.log2Max)
    return "scaler = torch.amp.GradScaler()";
  // GradScaler keeps its scale in float32.
  if (Math.abs(first.log2Recommended) >= FP32.maxExponent) return undefined;
  return `scaler = torch.amp.GradScaler(init_scale=2**${first.log2Recommended})`;
}
