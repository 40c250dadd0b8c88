/** What a user should act on, in the order in which it matters. */

import { CONSTANT_LABELS } from "../../model/constants.js";
import { isBias, isLoraA } from "../../model/parameters.js";
import { castLabel, unitRoundoff } from "../../numerics/casts.js";
import { headroom } from "../../numerics/rounder.js";
import { greatest, groupBy, sumOf } from "../../support/collections.js";
import { countAndShare, counted, figure, grouped, listed, printable, quoted, scaleText } from "../../support/text.js";
import { octavesOf } from "../estimates.js";
import { THIN_HEADROOM, widthOf } from "../loss-scale.js";
import { harmText, isInOwnType, isMeasuredCast, type UpdateLoss, unjudgedOptimizers } from "../optimizer-step.js";
import { isGradient } from "../roles.js";
import type { Tensor } from "../schema.js";
import {
  isAllZero,
  isAtChosenScale,
  isJudged,
  isWeightVector,
  mayBeWeight,
  scaledAmax,
  scaleOf,
} from "../selection.js";
import { atSteps, foldedList, placeText, type Rule } from "../wording.js";

const VANISHING_GAP = 16;

/** A few values that far down are chance, or what a cancellation left. */
const FEWEST_IN_A_CLUSTER = 8;

/** How many values lie below the tensor's highest wide gap. */
function clusterSize(tensor: Tensor): number {
  if (tensor.maxAbs < (tensor.minAbs ?? Infinity) * 2 ** VANISHING_GAP) return 0;
  const octaves = octavesOf(tensor);
  const above = octaves.findLastIndex((octave, index) => octave - octaves[index - 1] > VANISHING_GAP);
  return sumOf(octaves.slice(0, Math.max(above, 0)), (octave) => tensor.histogram[octave]);
}

/** The sentences on the first casts that have one, and then the suggestion. */
function withSuggestion(sentences: string[], suggestion: string): string | false {
  return sentences.length > 0 && [...sentences.slice(0, 2), suggestion].join(" ");
}

/** No gradient passes back through a layer that starts at zero, such as a LoRA's B, until that has moved. */
function stepsWithZeroLayer(sorted: readonly Tensor[]): Set<number | undefined> {
  const steps = new Set<number | undefined>();
  const zero = new Set<string>();
  const recorded = sorted.filter(({ estimated }) => estimated);
  // A long run does not list every weight at every step.
  for (const own of groupBy(recorded, ({ step }) => step).values()) {
    for (const weight of own.filter(({ role, name }) => role === "weights" && !isBias(name))) {
      if (isAllZero(weight)) zero.add(weight.name);
      else zero.delete(weight.name);
    }
    if (zero.size > 0) steps.add(own[0].step);
  }
  return steps;
}

export function faultText(fault: UpdateLoss): string {
  return `With ${castLabel(fault.cast.id)} weights, ${printable(fault.most.optimizer)}'s step ${harmText(fault)}.`;
}

export const KEEP_MASTER_WEIGHTS = "Keep the weights in FP32, and run the passes under autocast.";

export const WARNINGS = {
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

  "gradients-may-be-scaled": ({ window, scalerScale: scale }) => {
    if (!scale || !window) return false;
    const shifted = (by: number): string => `2^${window.log2Min + by} to 2^${window.log2Max + by}`;
    const readings =
      widthOf(window) < 0
        ? ""
        : ` If so, the window is ${shifted(Math.round(Math.log2(scale)))}; if they were saved after unscale_, it is ${shifted(0)}.`;
    return `A GradScaler's state lies beside these gradients, so they may still be multiplied by its scale of ${scaleText(scale)}.${readings}`;
  },

  "no-loss-scale": ({ hasGradients, hasFp16, stepWindows }) => {
    const closed = stepWindows.filter((window) => widthOf(window) < 0);
    if (!hasGradients || !hasFp16 || closed.length === 0) return false;
    const { minSetBy, maxSetBy, log2Min, log2Max } = greatest(closed, (window) => -widthOf(window));
    return (
      `No loss scale suits FP16${atSteps(closed.map((window) => window.minSetBy))}: ${quoted(minSetBy.name)} needs at least 2^${log2Min}, and ` +
      `${quoted(maxSetBy.name)} overflows above 2^${log2Max}. Use BF16, or keep one of the two in FP32.`
    );
  },

  "inf-not-kept": ({ nonFinite, casts }) => {
    const holding = nonFinite.filter((tensor) => tensor.inf > 0 && isJudged(tensor));
    const cast = casts.find(({ scaling }) => scaling);
    return (
      cast &&
      holding.length > 0 &&
      `${castLabel(cast.id)} does not keep the Inf in ${foldedList(holding)}: a real kernel takes its scale from it, and ` +
        "turns every value that shares that scale into NaN. Leave a mask out of a scaled cast."
    );
  },

  "constant-out-of-range": ({ outOfRange: { cast, tensors }, masks: allMasks }) => {
    const large = tensors.filter(({ casts }) => casts[cast.id].overflow > 0);
    const small = tensors.filter(({ casts }) => casts[cast.id].overflow === 0);
    const masks = allMasks.filter((mask) => large.includes(mask));
    const others = large.filter((tensor) => !masks.includes(tensor));
    const label = castLabel(cast.id);
    const sentences: string[] = [];
    if (masks.length > 0)
      sentences.push(`Clamp ${foldedList(masks, 2)} to -${figure(cast.format.max)}: the mask overflows ${label}.`);
    if (others.length > 0) sentences.push(`Keep ${foldedList(others, 2)} wide: a value overflows ${label}.`);
    if (small.length > 0) sentences.push(`Keep ${foldedList(small, 2)} wide: a value becomes zero in ${label}.`);
    return sentences.join(" ");
  },

  "mask-value": ({ masks }) =>
    masks.length > 0 &&
    `The values that overflow in ${foldedList(masks)} stand apart from the rest, at -${figure(masks[0].maxAbs)}, as a mask's do. ` +
      "If that is what they are, fill it with the narrow type's own lowest value: torch.finfo(dtype).min. " +
      "To judge the rest alone, leave it out with --exclude.",

  "all-zero-gradient": ({ tensors, sorted, hasGradients }) => {
    if (!hasGradients) return false;
    // Operations make tensors of zeros all the time.
    const isCandidate = (tensor: Tensor): boolean =>
      tensor.estimated ? tensor.role === "gradients" : isGradient(tensor) && !isLoraA(tensor.name);
    const blocked = stepsWithZeroLayer(sorted);
    const zero = tensors.filter((tensor) => isAllZero(tensor) && isCandidate(tensor) && !blocked.has(tensor.step));
    return (
      zero.length > 0 &&
      `${foldedList(zero)} ${zero.length === 1 ? "is" : "are"} all zero${atSteps(zero)}, which every format holds. A gradient is that when its ` +
        "layer is frozen or unused, when it was saved after zero_grad(), or when it has already underflowed."
    );
  },

  "second-moment-underflow": ({ secondMoments: moments, casts }) => {
    const all = sumOf(moments, ({ nonzero }) => nonzero);
    const sentences = casts.flatMap(({ id, ftz }) => {
      const lost = sumOf(moments, ({ casts: { [id]: stats } }) => stats.underflow + (ftz ? stats.subnormal : 0));
      if (lost === 0) return [];
      return `In ${castLabel(id)}, ${countAndShare(lost, all)} of Adam's second moments (exp_avg_sq) become zero.`;
    });
    const remedy = "Adam divides by their root, so each one can give a huge step or NaN. Keep optimizer state in FP32.";
    return withSuggestion(sentences, remedy);
  },

  "vanishing-cluster": ({ tensors, casts, total }) => {
    for (const { id } of casts.filter(({ id }) => total.casts[id].underflow > 0)) {
      const lost = tensors.filter((tensor) => {
        const { underflow } = tensor.casts[id];
        // Where all the rest underflows too, the gap is not the trouble.
        if (underflow < FEWEST_IN_A_CLUSTER || underflow >= tensor.nonzero || !mayBeWeight(tensor)) return false;
        const size = clusterSize(tensor);
        return size >= FEWEST_IN_A_CLUSTER && underflow >= size;
      });
      if (lost.length === 0) continue;
      return (
        `${counted(sumOf(lost, clusterSize), "value")} in ${foldedList(lost)} stand ${VANISHING_GAP} or more powers of two ` +
        `below the rest, as untrained rows or dead channels do, and become zero in ${castLabel(id)}. The L2 error cannot show that. ` +
        "It matters if they are ever normalised or trained."
      );
    }
    return false;
  },

  "keep-constant-wide": ({ changedConstants: changed }) => {
    if (changed.size === 0) return false;
    const kinds = listed([...new Set(changed.values())].map((kind) => CONSTANT_LABELS[kind]));
    return `Keep ${foldedList([...changed.keys()], 2)} as stored. They look like ${kinds}, where a small error is not a small error in the model.`;
  },

  "thin-headroom": (assessment) => {
    const { tensors, casts, constants, total, scale, recordings, isBrokenRun } = assessment;
    const amaxOf = (tensor: Tensor): number => scaledAmax(tensor, assessment);
    // A recording's results have scales of their own.
    const bound = recordings?.length ? Infinity : total.maxAbs * Math.max(scale, 1);
    const sentences = casts.flatMap((cast) => {
      const { id, format, scaling } = cast;
      const isNear = (amax: number): boolean => amax * 2 ** THIN_HEADROOM > format.max;
      if (isBrokenRun || scaling || !isNear(bound)) return [];
      const near = tensors.filter((tensor) => {
        if (!isNear(amaxOf(tensor)) || isAtChosenScale(tensor) || constants.has(tensor)) return false;
        return tensor.casts[id].overflow === 0 && headroom(amaxOf(tensor), cast) < THIN_HEADROOM;
      });
      if (near.length === 0) return [];
      const nearest = greatest(near, amaxOf);
      const reach = `${figure(amaxOf(nearest))}${scaleOf(nearest, assessment) === 1 ? "" : " once scaled"}`;
      return `${placeText(nearest)} reaches ${reach}, under ${2 ** THIN_HEADROOM}x below ${castLabel(id)}'s largest value, ${figure(format.max)}.`;
    });
    return withSuggestion(sentences, "Another batch or step could overflow.");
  },

  "flush-matters": ({ tensors, casts, total, overflowOnly, hasGradients, budget, constants }) => {
    const hasMatrices = tensors.some((tensor) => tensor.role === "weights" && !isWeightVector(tensor));
    const matters = (tensor: Tensor): boolean => {
      // A bias is added, so what it loses is nothing beside the sum. A constant has its own finding.
      if ((isWeightVector(tensor) && (hasMatrices || isBias(tensor.name))) || constants.has(tensor)) return false;
      // PyTorch's kernels keep subnormals.
      return tensor.role !== "optimizer-state" && !tensor.estimated && !overflowOnly.has(tensor);
    };
    const sentences = casts.flatMap((cast) => {
      const { id, scaling } = cast;
      if (scaling || total.casts[id].subnormal === 0) return [];
      let worst: Tensor | undefined;
      let flushed = Math.max(unitRoundoff(cast), budget);
      for (const tensor of tensors) {
        const { subnormal, error } = tensor.casts[id];
        if (subnormal === 0 || !error || error.l2IfFlushed <= Math.max(flushed, 2 * error.l2) || !matters(tensor))
          continue;
        worst = tensor;
        flushed = error.l2IfFlushed;
      }
      return worst
        ? `With flush-to-zero, ${castLabel(id)}'s L2 error would be ${figure(flushed)} in ${placeText(worst)}.`
        : [];
    });
    const remedy = hasGradients
      ? "A loss scale lifts gradients out of the subnormals."
      : "Check whether your kernels flush.";
    return withSuggestion(sentences, remedy);
  },
} satisfies Record<string, Rule>;
