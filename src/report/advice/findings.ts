/** What a user should know besides the choice. Each finding is worded here, as fact, consequence and suggestion. */

import { fits } from "../../measure/figures.js";
import { type Cast, castLabel, unitRoundoff } from "../../numerics/casts.js";
import { headroom } from "../../numerics/rounder.js";
import { isPerTensor } from "../../numerics/scaling.js";
import { greatest, sumOf } from "../../support/collections.js";
import { countAndShare, counted, figure, grouped, listed, listedNames, quoted } from "../../support/text.js";
import { findDtype } from "../../tensor/dtypes.js";
import { isGradient } from "../roles.js";
import type { Finding, Tensor } from "../schema.js";
import type { Situation } from "../situation.js";

/** The message, or nothing where the finding does not apply. */
type Rule = (situation: Situation) => string | false | undefined;

/** With fewer octaves than this below overflow, an ordinary spike reaches it. */
const THIN_HEADROOM = 2;

/** One sentence for each of the first casts that has one, and then the suggestion. */
function forCasts(
  casts: readonly Cast[],
  sentence: (cast: Cast) => string | false,
  suggestion: string,
): string | false {
  const sentences = casts.map(sentence).filter(Boolean).slice(0, 2);
  return sentences.length > 0 && [...sentences, suggestion].join(" ");
}

const nonFiniteInput: Rule = ({ tensors }) => {
  const affected = tensors.filter(({ nan, inf }) => nan + inf > 0);
  const nan = sumOf(affected, (tensor) => tensor.nan);
  const inf = sumOf(affected, (tensor) => tensor.inf);
  const amounts = [nan > 0 && `${grouped(nan)} NaN`, inf > 0 && `${grouped(inf)} Inf`].filter(Boolean).join(" and ");
  return (
    affected.length > 0 &&
    `The input already holds ${amounts}, in ${listedNames(affected)}. No cast caused this, and the figures leave those values out. ` +
      (nan > 0 ? "Find where the first one arose." : "Unless they are a mask, find where the first one arose.")
  );
};

const noLossScale: Rule = ({ window, hasGradients, hasFp16 }) =>
  hasGradients &&
  hasFp16 &&
  window &&
  window.log2Min > window.log2Max &&
  `No loss scale suits FP16: ${quoted(window.minSetBy.name)} needs at least 2^${window.log2Min}, and ` +
    `${quoted(window.maxSetBy.name)} overflows above 2^${window.log2Max}. Use BF16, or keep one of the two in FP32.`;

const allZeroGradient: Rule = ({ tensors }) => {
  const zero = tensors.filter((tensor) => isGradient(tensor) && tensor.count > 0 && tensor.zeros === tensor.count);
  return (
    zero.length > 0 &&
    `${listedNames(zero)} ${zero.length === 1 ? "is" : "are"} all zero, which every format holds. A gradient is that when its ` +
      "layer is frozen or unused, when it was saved after zero_grad(), or when it has already underflowed."
  );
};

const secondMomentUnderflow: Rule = ({ tensors, casts }) => {
  const moments = tensors.filter(({ name }) => name.includes("exp_avg_sq"));
  const sentence = ({ id, ftz }: Cast): string | false => {
    const lost = sumOf(moments, ({ casts: { [id]: figures } }) => figures.underflow + (ftz ? figures.subnormal : 0));
    const share = countAndShare(
      lost,
      sumOf(moments, ({ nonzero }) => nonzero),
    );
    return lost > 0 && `In ${castLabel(id)}, ${share} of Adam's second moments (exp_avg_sq) become zero.`;
  };
  return forCasts(
    casts,
    sentence,
    "Adam divides by their root, so each one can give a huge step or NaN. Keep optimizer state in FP32.",
  );
};

const thinHeadroom: Rule = ({ tensors, casts, scale }) => {
  const sentence = (cast: Cast): string | false => {
    if (cast.scaling) return false;
    const near = tensors.filter(
      ({ maxAbs, casts: figures }) =>
        maxAbs * scale * 2 ** THIN_HEADROOM > cast.format.max &&
        figures[cast.id].overflow === 0 &&
        headroom(maxAbs * scale, cast) < THIN_HEADROOM,
    );
    if (near.length === 0) return false;
    const { name, maxAbs } = greatest(near, (tensor) => tensor.maxAbs);
    const reach = `${figure(maxAbs * scale)}${scale === 1 ? "" : " once scaled"}`;
    return `${quoted(name)} reaches ${reach}, under ${THIN_HEADROOM} octaves below ${castLabel(cast.id)}'s largest value, ${figure(cast.format.max)}.`;
  };
  return forCasts(casts, sentence, "Another batch or step could overflow.");
};

const flushMatters: Rule = ({ tensors, casts, negligible, hasGradients }) => {
  const sentence = (cast: Cast): string | false => {
    const flushed = (tensor: Tensor): number => tensor.casts[cast.id].error?.l2IfFlushed ?? 0;
    const hurt = tensors.filter(
      (tensor) =>
        flushed(tensor) > Math.max(unitRoundoff(cast), 2 * (tensor.casts[cast.id].error?.l2 ?? 0)) &&
        tensor.role !== "optimizer-state" &&
        !negligible.has(tensor),
    );
    if (hurt.length === 0 || cast.scaling) return false;
    const worst = greatest(hurt, flushed);
    return `With flush-to-zero, ${castLabel(cast.id)}'s L2 error would be ${figure(flushed(worst))} in ${quoted(worst.name)}.`;
  };
  const remedy = hasGradients
    ? "A loss scale lifts gradients out of the subnormals."
    : "Check whether your kernels flush.";
  return forCasts(casts, sentence, remedy);
};

const scaledCastSuggested: Rule = ({ tensors, casts }) => {
  const failing = casts.find(
    ({ id, format, scaling }) =>
      !scaling &&
      format.storageBits <= 8 &&
      !casts.some((other) => isPerTensor(other) && other.format === format) &&
      tensors.some((tensor) => !fits(tensor.casts[id].verdict)),
  );
  if (!failing) return false;
  const blocks = failing.format.storageBits > 6 ? "mxfp8" : failing.format.storageBits > 4 ? "mxfp6" : "mxfp4,nvfp4";
  return `${castLabel(failing.id)} is measured without a scale, and nobody uses it so. Compare -f ${failing.name}:per-tensor,${blocks}.`;
};

const keepMasterWeights: Rule = ({ roles }) =>
  roles.has("optimizer-state") &&
  "There is optimizer state, so this advice is for compute or export. Weights that fit a format can still lose most " +
    'of their updates in it: "precision-scan updates" counts them.';

const negligibleGradient: Rule = ({ negligible }) =>
  negligible.size > 0 &&
  `${listedNames([...negligible])} ${negligible.size === 1 ? "holds" : "hold"} only rounding noise, as a bias with a true ` +
    "gradient of zero does. The advice and the gate pass over that underflow and error.";

const alreadyNarrow: Rule = ({ tensors, casts, negligible }) => {
  const stored = tensors.filter(
    ({ dtype }) => /float|complex/.test(dtype) && (findDtype("name", dtype)?.bytes ?? 4) <= 2,
  );
  const consequence = "What was lost on the way there cannot be seen; scan an FP32 copy to see it.";
  if (stored.length > 0) {
    const subject =
      stored.length === tensors.length
        ? "The values are"
        : `${counted(stored.length, "tensor")} ${stored.length === 1 ? "is" : "are"}`;
    return `${subject} already stored as ${listed([...new Set(stored.map(({ dtype }) => dtype))])}. ${consequence}`;
  }
  // Many values over many octaves do not all lie on a narrow grid by chance, unless they are what a cancellation left.
  const varied = tensors.filter(
    (tensor) =>
      !tensor.dtype.includes("int") &&
      tensor.nonzero >= 32 &&
      Object.keys(tensor.histogram).length >= 4 &&
      !negligible.has(tensor),
  );
  for (const { id, bitsPerValue } of casts.toSorted(
    (left, right) => left.format.fractionBits - right.format.fractionBits,
  )) {
    const exact = bitsPerValue <= 16 ? varied.filter((tensor) => tensor.casts[id].verdict === "exact") : [];
    if (exact.length > 0)
      return `Every value of ${listedNames(exact)} is exact in ${castLabel(id)}, so it was probably narrowed before. ${consequence}`;
  }
  return false;
};

const activationGradientsNotExamined: Rule = ({ roles, hasFp16 }) =>
  hasFp16 &&
  roles.has("gradients") &&
  !roles.has("activation-gradients") &&
  "Activation gradients are often smaller than these. Add them to see how low the scale may go.";

const weightGradientsNotExamined: Rule = ({ roles, hasFp16 }) =>
  hasFp16 &&
  roles.has("activation-gradients") &&
  !roles.has("gradients") &&
  "Add the weight gradients to see how high the scale may go.";

const activationsNotExamined: Rule = ({ roles }) =>
  roles.has("weights") &&
  !roles.has("activations") &&
  "Weights cannot show whether activations overflow. Scan those too before you rely on this.";

/** In the order in which they matter. */
const RULES: [code: string, Finding["severity"], Rule][] = [
  ["non-finite-input", "error", nonFiniteInput],
  ["no-loss-scale", "warning", noLossScale],
  ["all-zero-gradient", "warning", allZeroGradient],
  ["second-moment-underflow", "warning", secondMomentUnderflow],
  ["thin-headroom", "warning", thinHeadroom],
  ["flush-matters", "warning", flushMatters],
  ["scaled-cast-suggested", "info", scaledCastSuggested],
  ["keep-master-weights", "info", keepMasterWeights],
  ["negligible-gradient", "info", negligibleGradient],
  ["already-narrow", "info", alreadyNarrow],
  ["activation-gradients-not-examined", "info", activationGradientsNotExamined],
  ["weight-gradients-not-examined", "info", weightGradientsNotExamined],
  ["activations-not-examined", "info", activationsNotExamined],
];

export const FINDING_CODES = RULES.map(([code]) => code);

export function findingsOf(situation: Situation): Finding[] {
  return RULES.flatMap(([code, severity, rule]) => {
    const message = rule(situation);
    return message ? [{ code, severity, message }] : [];
  });
}
