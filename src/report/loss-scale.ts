/** The loss scales at which a format holds every tensor, worked out from the histograms alone. */

import { posix } from "node:path";
import { type Cast, parseCast, unitRoundoff } from "../numerics/casts.js";
import { ceilLog2 } from "../numerics/powers.js";
import { headroom } from "../numerics/rounder.js";
import { byFrequency, greatest, groupBy } from "../support/collections.js";
import { estimatedError } from "./estimates.js";
import { isGradient } from "./roles.js";
import type { Tensor } from "./schema.js";
import { followsLossScale, isJudged, type Selection } from "./selection.js";

/** In real runs the window's top is right, and its bottom is cautious by 3 octaves or more. So this is room enough. */
export const NARROWEST_USABLE_WINDOW = 2;
/** With fewer powers of two than this below overflow, an ordinary spike reaches it. */
export const THIN_HEADROOM = 2;
/** Where a GradScaler starts, unless it is told otherwise. */
export const LOG2_DEFAULT_SCALE = 16;
/**
 * The error doubles with each octave of scale that is lost, so leaning this far makes the estimate of the lowest
 * scale at most 1 too low, where chance would otherwise make it too high as often.
 */
const OPTIMISM = 0.95;

export interface Window {
  readonly cast: Cast;
  /** Greater than `log2Max` when no scale suits every tensor. */
  readonly log2Min: number;
  readonly log2Max: number;
  readonly log2Recommended: number;
  readonly minSetBy: Tensor;
  readonly maxSetBy: Tensor;
}

export interface Step {
  readonly step: number;
  /** All of them, judged or not. */
  readonly tensors: readonly Tensor[];
  /** Over the step's gradients. */
  readonly window?: Window;
}

/** A selection, with what is known of its loss scale. */
export interface Scaled extends Selection {
  /** FP16's, over the gradients or, with none, over the tensors of unknown role. It spans every step. */
  readonly window?: Window;
  readonly steps: readonly Step[];
  /** What a dynamic scaler has to work with: each step's window or, without steps, the one there is. */
  readonly stepWindows: readonly Window[];
  /** `window`, if the choice may use it: each of `stepWindows` is wide enough. */
  readonly usableWindow?: Window;
  /** False when it covers only the few unknown tensors, such as buffers, among others that are no gradients. */
  readonly windowApplies: boolean;
  /** Whether an FP16 cast is selected at all. */
  readonly hasFp16: boolean;
  /** The scale of a GradScaler whose state was saved beside the gradients, which may still be multiplied by it. */
  readonly scalerScale?: number;
}

export function widthOf({ log2Min, log2Max }: Pick<Window, "log2Min" | "log2Max">): number {
  return log2Max - log2Min;
}

function middleOf(log2Min: number, log2Max: number): number {
  const middle = Math.floor((log2Min + log2Max) / 2);
  return log2Max >= 0 ? Math.max(middle, 0) : middle;
}

/** Undefined when every tensor is all zeros. Those in `overflowOnly` can set only the top. */
function lossScaleWindow(
  candidates: readonly Tensor[],
  cast: Cast,
  overflowOnly: ReadonlySet<Tensor>,
): Window | undefined {
  const all = candidates.filter(({ nonzero }) => nonzero > 0);
  if (all.length === 0) return undefined;
  const maxSetBy = greatest(all, ({ maxAbs }) => maxAbs);
  const counting = all.filter((tensor) => !overflowOnly.has(tensor));
  const tensors = counting.length > 0 ? counting : [maxSetBy];
  const log2Max = headroom(maxSetBy.maxAbs, cast);
  // At this scale even the largest value underflows.
  let log2Min = ceilLog2(cast.format.minSubnormal) - ceilLog2(maxSetBy.maxAbs) - 1;
  for (const tensor of tensors) {
    while (estimatedError(tensor, cast, log2Min) * OPTIMISM > unitRoundoff(cast)) log2Min++;
  }
  const minSetBy = greatest(tensors, (tensor) => estimatedError(tensor, cast, log2Min - 1));
  return { cast, log2Min, log2Max, log2Recommended: middleOf(log2Min, log2Max), minSetBy, maxSetBy };
}

/** The scale that lies in the most windows, and in how many. Of several, it is the middle one. */
export function commonestScale(windows: readonly Window[]): { log2Scale: number; holdsFor: number } {
  const open = windows.flatMap(({ log2Min, log2Max }) =>
    Array.from({ length: Math.max(log2Max - log2Min + 1, 0) }, (_, index) => log2Min + index),
  );
  const counts = byFrequency(open.sort((left, right) => left - right));
  const best = counts.filter(([, count]) => count === counts[0][1]);
  const [log2Scale, holdsFor] = best[(best.length - 1) >> 1] ?? [0, 0];
  return { log2Scale, holdsFor };
}

function scalerScaleOf({ tensors, skipped }: Selection): number | undefined {
  const scalers = skipped.filter(({ lossScale = 1 }) => lossScale !== 1);
  if (scalers.length === 0) return undefined;
  const saved = tensors.filter((tensor) => isGradient(tensor) && !tensor.estimated);
  const folders = new Set(saved.map(({ file }) => posix.dirname(file)));
  return scalers.find(({ file }) => folders.has(posix.dirname(file)))?.lossScale;
}

export function withLog2Recommended(scaled: Scaled, log2Recommended: number): Scaled {
  const window = scaled.window && { ...scaled.window, log2Recommended };
  const stepWindows = window && scaled.stepWindows.length === 1 ? [window] : scaled.stepWindows;
  return { ...scaled, window, stepWindows, usableWindow: scaled.usableWindow && window };
}

function halvesAmong(casts: readonly Cast[]): Cast[] {
  return casts.filter(({ name, scaling }) => name === "fp16" && !scaling);
}

function isScaled(tensor: Tensor, selection: Selection): boolean {
  return selection.hasGradients && isJudged(tensor) && followsLossScale(tensor, selection);
}

/** The tensors that alone give the same window, whichever of the casts are selected. */
export function windowSetters(scaled: Scaled): Tensor[] {
  const { window, tensors, casts, overflowOnly } = scaled;
  const others = [parseCast("fp16"), ...halvesAmong(casts)].filter(({ id }) => id !== window?.cast.id);
  const scalable = others.length > 0 ? tensors.filter((tensor) => isScaled(tensor, scaled)) : [];
  const windows = [window, ...others.map((cast) => lossScaleWindow(scalable, cast, overflowOnly))];
  return windows.flatMap((own) => (own ? [own.minSetBy, own.maxSetBy] : []));
}

export function withWindows(selection: Selection): Scaled {
  const { sorted, tensors, casts, hasGradients, overflowOnly, roles } = selection;
  const isScalable = (tensor: Tensor): boolean =>
    hasGradients ? isScaled(tensor, selection) : tensor.role === "unknown";
  const scalable = hasGradients || roles.has("unknown") ? tensors.filter(isScalable) : [];
  const halves = halvesAmong(casts);
  const hasFp16 = halves.length > 0;
  const candidates = (hasFp16 ? halves : [parseCast("fp16")]).flatMap(
    (cast) => lossScaleWindow(scalable, cast, overflowOnly) ?? [],
  );
  const window: Window | undefined = greatest(candidates, widthOf);

  const stepped = sorted.slice(sorted.findLastIndex(({ step }) => step === undefined) + 1);
  const steps = [...groupBy(stepped, ({ step }) => String(step))].map(([step, own]): Step => {
    const scaled = own.filter((tensor) => isScaled(tensor, selection));
    const isWhole = scaled.length === scalable.length;
    return {
      step: Number(step),
      tensors: own,
      window: isWhole || !window ? window : lossScaleWindow(scaled, window.cast, overflowOnly),
    };
  });
  const ofSteps = steps.flatMap((step) => step.window ?? []);
  // A gradient without a step could be of any of them.
  const isByStep = ofSteps.length > 1 && tensors.every((tensor) => tensor.step !== undefined || !isGradient(tensor));
  const stepWindows = isByStep || !window ? ofSteps : [window];
  const isUsable = hasGradients && hasFp16 && stepWindows.every((own) => widthOf(own) >= NARROWEST_USABLE_WINDOW);
  const scaled = {
    ...selection,
    window,
    steps,
    stepWindows,
    usableWindow: isUsable ? window : undefined,
    windowApplies: hasGradients || roles.size === 1,
    hasFp16,
    scalerScale: scalerScaleOf(selection),
  };
  const isClosed = window && widthOf(window) < 0;
  return isClosed && isByStep ? withLog2Recommended(scaled, commonestScale(stepWindows).log2Scale) : scaled;
}

/** The scale to use for a gradient: the run's if one suits every step, and otherwise its own step's. */
export function recommendedLog2Scale(tensor: Tensor, { window, steps }: Scaled): number {
  const own = window && widthOf(window) < 0 ? steps.find(({ step }) => step === tensor.step)?.window : undefined;
  return (own ?? window)?.log2Recommended ?? 0;
}
