/** Findings about gradients, loss scales and optimizer state. */

import { posix } from "node:path";
import { stepPlaceKey } from "../../inputs/matching.js";
import { type Cast, castLabel } from "../../numerics/casts.js";
import { greatest, sumOf } from "../../support/collections.js";
import { countAndShare, grouped, printable, quoted, scaleText } from "../../support/text.js";
import { isGradient } from "../roles.js";
import type { Tensor } from "../schema.js";
import { type Situation, stepWindows } from "../situation.js";
import { widthOf } from "./loss-scale.js";
import { atSteps, foldedList, forCasts, placeText, type Rule } from "./wording.js";

/** The second moment's own part of a name: PyTorch's at the end, or Optax's at the head of a tree. */
const SECOND_MOMENT = /(?<=^|\.)(exp_avg_sq$|nu(?=\.))/;
/** Below this a gradient's square is zero even in float32, and its step is nothing beside Adam's epsilon. */
const SMALLEST_SQUARED = 1e-18;

function secondMoments(tensors: readonly Tensor[]): Tensor[] {
  return tensors.filter(
    ({ name, role }) => name.includes("exp_avg_sq") || (role === "optimizer-state" && SECOND_MOMENT.test(name)),
  );
}

export const noLossScale: Rule = (situation) => {
  if (!situation.hasGradients || !situation.hasFp16) return false;
  const closed = stepWindows(situation).filter((window) => widthOf(window) < 0);
  if (closed.length === 0) return false;
  const { minSetBy, maxSetBy, log2Min, log2Max } = greatest(closed, (window) => -widthOf(window));
  return (
    `No loss scale suits FP16${atSteps(closed.map((window) => window.minSetBy))}: ${quoted(minSetBy.name)} needs at least 2^${log2Min}, and ` +
    `${quoted(maxSetBy.name)} overflows above 2^${log2Max}. Use BF16, or keep one of the two in FP32.`
  );
};

/** The scale of a GradScaler whose state was saved in the same folder as some gradients. */
export function scaleBesideGradients({ tensors, skipped }: Situation): number | undefined {
  const scalers = skipped.filter(({ lossScale = 1 }) => lossScale !== 1);
  if (scalers.length === 0) return undefined;
  const folders = new Set(
    tensors.filter((tensor) => isGradient(tensor) && !tensor.estimated).map(({ file }) => posix.dirname(file)),
  );
  return scalers.find(({ file }) => folders.has(posix.dirname(file)))?.lossScale;
}

export const gradientsMayBeScaled: Rule = (situation) => {
  const { window } = situation;
  const scale = scaleBesideGradients(situation);
  if (!scale || !window) return false;
  const shifted = (by: number): string => `2^${window.log2Min + by} to 2^${window.log2Max + by}`;
  const readings =
    widthOf(window) < 0
      ? ""
      : ` If so, the window is ${shifted(Math.round(Math.log2(scale)))}; if they were saved after unscale_, it is ${shifted(0)}.`;
  return `A GradScaler's state lies beside these gradients, so they may still be multiplied by its scale of ${scaleText(scale)}.${readings}`;
};

export const scalerSkippedStep: Rule = ({ listed: inOrder, hasGradients }) => {
  const skipped = inOrder.filter(({ stepSkipped }) => stepSkipped);
  if (skipped.length === 0) return false;
  const first = skipped.find(({ nan, inf }) => nan + inf > 0);
  const cause = first ? `, after an overflow that began in ${placeText({ ...first, step: undefined })}` : "";
  const consequence = hasGradients
    ? "That is how it finds its scale, so those gradients are not judged."
    : "No gradient was judged: record some later steps too.";
  return `The GradScaler skipped the update${atSteps(skipped)}${cause}. ${consequence}`;
};

export const allZeroGradient: Rule = ({ tensors }) => {
  // Operations make tensors of zeros all the time.
  const zero = tensors.filter(
    (tensor) =>
      (tensor.estimated ? tensor.role === "gradients" : isGradient(tensor)) &&
      tensor.count > 0 &&
      tensor.zeros === tensor.count,
  );
  return (
    zero.length > 0 &&
    `${foldedList(zero)} ${zero.length === 1 ? "is" : "are"} all zero${atSteps(zero)}, which every format holds. A gradient is that when its ` +
      "layer is frozen or unused, when it was saved after zero_grad(), or when it has already underflowed."
  );
};

export const secondMomentAlreadyZero: Rule = ({ tensors }) => {
  const seconds = secondMoments(tensors).filter(({ zeros }) => zeros > 0);
  if (seconds.length === 0) return false;
  const byPlace = new Map(tensors.map((tensor) => [stepPlaceKey(tensor), tensor]));
  const spoilt = seconds.filter(({ file, step, name, zeros, dtype }) => {
    const firstName = name.replace(SECOND_MOMENT, (part) => (part === "nu" ? "mu" : "exp_avg"));
    const first = byPlace.get(stepPlaceKey({ file, step, name: firstName }));
    return first && zeros > first.zeros && (dtype === "float16" || (first.minAbs ?? 0) > SMALLEST_SQUARED);
  });
  return (
    spoilt.length > 0 &&
    `Do not resume from ${printable(posix.basename(spoilt[0].file))}: ${grouped(sumOf(seconds, ({ zeros }) => zeros))} of Adam's ` +
      `${grouped(sumOf(secondMoments(tensors), ({ count }) => count))} second moments are already zero, more than of its first, so they have underflowed. ` +
      "The next step divides by their root. Resume from FP32 state, or reset the optimizer."
  );
};

export const secondMomentUnderflow: Rule = ({ tensors, casts }) => {
  const moments = secondMoments(tensors);
  const all = sumOf(moments, ({ nonzero }) => nonzero);
  const sentence = ({ id, ftz }: Cast): string | false => {
    const lost = sumOf(moments, ({ casts: { [id]: stats } }) => stats.underflow + (ftz ? stats.subnormal : 0));
    return (
      lost > 0 && `In ${castLabel(id)}, ${countAndShare(lost, all)} of Adam's second moments (exp_avg_sq) become zero.`
    );
  };
  return forCasts(
    casts,
    sentence,
    "Adam divides by their root, so each one can give a huge step or NaN. Keep optimizer state in FP32.",
  );
};

/** `updates` takes one checkpoint, and makes its last step again from Adam's two moments. Optax saves no learning rate. */
function updatesHint({ tensors, roles, hasGradients }: Situation): string {
  const [moment] = secondMoments(tensors);
  const isNadam = tensors.some(({ name }) => name.endsWith("mu_product"));
  if (!moment || isNadam || hasGradients || !roles.has("weights")) return "";
  return `: "precision-scan updates${moment.name.includes("exp_avg_sq") ? "" : " --lr RATE"}" counts them`;
}

export const keepMasterWeights: Rule = (situation) =>
  situation.roles.has("optimizer-state") &&
  "There is optimizer state, so this advice is for compute or export. Weights that fit a format can still lose most " +
    `of their updates in it${updatesHint(situation)}.`;

export const negligibleGradient: Rule = ({ negligible }) =>
  negligible.size > 0 &&
  `${foldedList([...negligible])} ${negligible.size === 1 ? "holds" : "hold"} only rounding noise, as a bias with a true ` +
    "gradient of zero does. The advice and the gate pass over that underflow and error.";
