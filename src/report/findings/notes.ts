/** What helps to read the report, in the order in which it matters. */

import { fits } from "../../measure/stats.js";
import { isOutsidePytorch } from "../../model/files.js";
import { isMasterWeight, isNadamState, secondMomentOf } from "../../model/optimizer.js";
import { onlyPrunes } from "../../model/quantised.js";
import { castLabel } from "../../numerics/casts.js";
import { isPerTensor } from "../../numerics/scaling.js";
import { counted, listed } from "../../support/text.js";
import { findDtype, isInteger } from "../../tensor/dtypes.js";
import type { Assessment } from "../assessment.js";
import { isRecordedInFp32, storedBits } from "../coverage.js";
import type { Tensor } from "../schema.js";
import { holdsNonFinite } from "../selection.js";
import { atSteps, foldedList, placeText, type Rule } from "../wording.js";

const BLOCK_FORMATS = [
  { bits: 4, names: "mxfp4,nvfp4" },
  { bits: 6, names: "mxfp6" },
  { bits: 8, names: "mxfp8" },
];

/** `updates` takes one checkpoint, and makes its last step again from Adam's two moments. Optax saves no learning rate. */
function updatesHint({ tensors, secondMoments: [moment], roles, hasGradients }: Assessment): string {
  if (!moment || hasGradients || !roles.has("weights") || tensors.some(({ name }) => isNadamState(name))) return "";
  return `: "precision-scan updates${secondMomentOf(moment.name, true) === "optax" ? " --lr RATE" : ""}" counts them`;
}

function isIntegerType(name: string): boolean {
  const dtype = findDtype("name", name);
  return dtype !== undefined && isInteger(dtype);
}

/** The scheme or the dtype that has rounded a tensor's values. Pruning saves bits, and rounds nothing. */
function narrowTypeOf({ dtype, count, quantised }: Tensor): string | undefined {
  if (quantised && !onlyPrunes(quantised)) return quantised;
  return storedBits({ dtype, count }) <= 16 && !isIntegerType(dtype) ? dtype : undefined;
}

function storedNarrow(tensors: Tensor[]): string | undefined {
  const narrow = tensors.map(narrowTypeOf).filter((type) => type !== undefined);
  if (narrow.length === 0) return undefined;
  const some = `${counted(narrow.length, "tensor")} ${narrow.length === 1 ? "is" : "are"}`;
  const types = new Set(narrow);
  return `${narrow.length === tensors.length ? "The values are" : some} already stored as ${listed([...types])}.`;
}

/** Many values over many octaves do not all lie on a narrow grid by chance, unless they are what a cancellation left. */
function onNarrowGrid(tensors: Tensor[], { casts, negligible }: Assessment): string | undefined {
  const isVaried = (tensor: Tensor): boolean =>
    !isIntegerType(tensor.dtype) &&
    tensor.nonzero >= 32 &&
    Object.keys(tensor.histogram).length >= 4 &&
    !negligible.has(tensor);
  const coarsestFirst = casts
    .filter(({ bitsPerValue }) => bitsPerValue <= 16)
    .sort((left, right) => left.format.fractionBits - right.format.fractionBits);
  for (const { id } of coarsestFirst) {
    const exact = tensors.filter((tensor) => tensor.casts[id].verdict === "exact");
    const telling = exact.filter(isVaried);
    if (telling.length === 0) continue;
    const isAll = tensors.length > 1 && exact.length === tensors.length;
    return `Every value${isAll ? "" : ` of ${foldedList(telling)}`} is exact in ${castLabel(id)}, so it was probably narrowed before.`;
  }
  return undefined;
}

export const NOTES = {
  "scaler-skipped-step": ({ listed: inOrder, tensors, hasGradients }) => {
    const skipped = tensors.length < inOrder.length ? inOrder.filter(({ stepSkipped }) => stepSkipped) : [];
    if (skipped.length === 0) return false;
    const first = skipped.find(holdsNonFinite);
    const cause = first ? `, after an overflow that began in ${placeText({ ...first, step: undefined })}` : "";
    const consequence = hasGradients
      ? "That is how it finds its scale, so those gradients are not judged."
      : "No gradient was judged: record some later steps too.";
    return `The loss scaler skipped the update${atSteps(skipped)}${cause}. ${consequence}`;
  },

  "recorded-in-fp32": (assessment) =>
    isRecordedInFp32(assessment) &&
    "The run was in FP32, so every result is judged, and code that upcasts, as most norms and losses do, can raise a " +
      "false alarm. Record it in BF16 to see which results would really be 16 bits.",

  "scaled-cast-suggested": ({ tensors, casts, recordings }) => {
    // A scaled cast needs the values themselves.
    if (recordings?.length) return false;
    const failing = casts.find(
      ({ id, format, scaling }) =>
        !scaling &&
        format.storageBits <= 8 &&
        !casts.some((other) => isPerTensor(other) && other.format === format) &&
        tensors.some((tensor) => !fits(tensor.casts[id].verdict)),
    );
    if (!failing) return false;
    const blocks = BLOCK_FORMATS.find(({ bits }) => failing.format.storageBits <= bits)?.names;
    return `${castLabel(failing.id)} is measured without a scale, and nobody uses it so. Compare -f ${failing.name}:per-tensor,${blocks}.`;
  },

  "keep-master-weights": (assessment) =>
    assessment.roles.has("optimizer-state") &&
    "There is optimizer state, so this advice is for compute or export. Weights that fit a format can still lose most " +
      `of their updates in it${updatesHint(assessment)}.`,

  "negligible-gradient": ({ negligible }) =>
    negligible.size > 0 &&
    `${foldedList([...negligible])} ${new Set(Array.from(negligible, ({ name }) => name)).size === 1 ? "holds" : "hold"} only rounding noise, as a bias with a true ` +
      "gradient of zero does. The advice and the gate pass over that underflow and error.",

  "already-narrow": (assessment) => {
    if (assessment.kinds.every((tensor) => tensor.role === "weights" && !narrowTypeOf(tensor))) return false;
    // A recording is meant to be narrow, and master weights are the FP32 copy.
    const hasMasters = assessment.tensors.some(({ name }) => isMasterWeight(name));
    const tensors = assessment.tensors.filter(
      ({ estimated, role }) => !estimated && !(hasMasters && role === "weights"),
    );
    // Weights that were widened are their own FP32 copy. Gradients and activations can be saved again from an FP32 run.
    const remakeable = tensors.filter(({ role }) => role !== "weights");
    const fact = storedNarrow(tensors) ?? onNarrowGrid(remakeable, assessment);
    const hint = remakeable.length > 0 ? "; scan an FP32 copy to see it" : " without the original";
    return fact && `${fact} What was lost on the way there cannot be seen${hint}.`;
  },
} satisfies Record<string, Rule>;

/** `record` can look only into PyTorch. */
export function canRecord(tensors: readonly Tensor[]): boolean {
  return !tensors.some(({ file }) => isOutsidePytorch(file));
}

function recordHint(tensors: readonly Tensor[]): string {
  return canRecord(tensors) ? ': in PyTorch, "precision-scan trial" tries it' : "";
}

/** What the input cannot show. An answer gives these in one line on what was covered. */
export const GAPS = {
  "activation-gradients-not-examined": ({ roles, hasFp16 }) =>
    hasFp16 &&
    roles.has("gradients") &&
    !roles.has("activation-gradients") &&
    "Activation gradients can narrow the window at both ends. Add them to see how low and high the scale may go.",

  "weight-gradients-not-examined": ({ roles, hasFp16 }) =>
    hasFp16 &&
    roles.has("activation-gradients") &&
    !roles.has("gradients") &&
    "Add the weight gradients to see how high the scale may go.",

  "activations-not-examined": ({ roles, recordings, kinds }) => {
    if (roles.has("activations")) return false;
    if (recordings?.length) return "The filters leave out the forward pass, which can overflow by itself.";
    return (
      (roles.has("weights") || roles.has("gradients") || roles.has("activation-gradients")) &&
      `The forward pass was not examined, and can overflow${recordHint(kinds)}.`
    );
  },

  "only-saved-activations": ({ kinds }) =>
    kinds.some(({ role, estimated }) => role === "activations" && !estimated) &&
    "Only the saved activations were seen, and what overflows often lies between them, in attention scores, the residual " +
      `stream or a norm's squares${recordHint(kinds)}.`,
} satisfies Record<string, Rule>;

/** What that line calls each. */
export const GAP_NAMES: Record<string, string | undefined> = {
  "activation-gradients-not-examined": "activation gradients",
  "weight-gradients-not-examined": "weight gradients",
  "activations-not-examined": "the forward pass",
  "only-saved-activations": "what lies between the saved activations",
} satisfies Record<keyof typeof GAPS, string>;
