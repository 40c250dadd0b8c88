/** Findings about what the input cannot show. */

import { onlyPrunes } from "../../model/quantised.js";
import { castLabel } from "../../numerics/casts.js";
import { counted, listed } from "../../support/text.js";
import { isSixteenBit } from "../../tensor/dtypes.js";
import { storedBits } from "../coverage.js";
import { isMasterWeight } from "../role-names.js";
import type { Tensor } from "../schema.js";
import type { Situation } from "../situation.js";
import { foldedList, type Rule } from "./wording.js";

/** The scheme or the dtype that has rounded a tensor's values. Pruning saves bits, and rounds nothing. */
function narrowTypeOf({ dtype, count, quantised }: Tensor): string | undefined {
  if (quantised && !onlyPrunes(quantised)) return quantised;
  return storedBits({ dtype, count }) <= 16 && /float|complex/.test(dtype) ? dtype : undefined;
}

function storedNarrow(tensors: Tensor[]): string | undefined {
  const narrow = tensors.map(narrowTypeOf).filter((type) => type !== undefined);
  if (narrow.length === 0) return undefined;
  const some = `${counted(narrow.length, "tensor")} ${narrow.length === 1 ? "is" : "are"}`;
  const types = new Set(narrow);
  return `${narrow.length === tensors.length ? "The values are" : some} already stored as ${listed([...types])}.`;
}

/** Many values over many octaves do not all lie on a narrow grid by chance, unless they are what a cancellation left. */
function onNarrowGrid(tensors: Tensor[], { casts, negligible }: Situation): string | undefined {
  const isVaried = (tensor: Tensor): boolean =>
    !tensor.dtype.includes("int") &&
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

export const alreadyNarrow: Rule = (situation) => {
  // A recording is meant to be narrow, and master weights are the FP32 copy.
  const hasMasters = situation.tensors.some(({ name }) => isMasterWeight(name));
  const tensors = situation.tensors.filter(({ estimated, role }) => !estimated && !(hasMasters && role === "weights"));
  // Weights that were widened are their own FP32 copy. Gradients and activations can be saved again from an FP32 run.
  const remakeable = tensors.filter(({ role }) => role !== "weights");
  const fact = storedNarrow(tensors) ?? onNarrowGrid(remakeable, situation);
  const hint = remakeable.length > 0 ? "; scan an FP32 copy to see it" : " without the original";
  return fact && `${fact} What was lost on the way there cannot be seen${hint}.`;
};

export const activationGradientsNotExamined: Rule = ({ roles, hasFp16 }) =>
  hasFp16 &&
  roles.has("gradients") &&
  !roles.has("activation-gradients") &&
  "Activation gradients are often smaller than these. Add them to see how low the scale may go.";

export const weightGradientsNotExamined: Rule = ({ roles, hasFp16 }) =>
  hasFp16 &&
  roles.has("activation-gradients") &&
  !roles.has("gradients") &&
  "Add the weight gradients to see how high the scale may go.";

/** The files of runtimes other than PyTorch, which `record` cannot look into. */
const NOT_PYTORCH = /\.(onnx|gguf|keras|h5|hdf5|msgpack)(\.gz)?$/i;

function recordHint(tensors: Tensor[]): string {
  if (tensors.some(({ file }) => NOT_PYTORCH.test(file))) return "";
  return ': in PyTorch, "precision-scan record" sees it';
}

export const activationsNotExamined: Rule = ({ roles, recordings, tensors }) => {
  if (roles.has("activations")) return false;
  if (recordings?.length) return "The filters leave out the forward pass, which can overflow by itself.";
  return (
    (roles.has("weights") || roles.has("gradients") || roles.has("activation-gradients")) &&
    `The forward pass was not examined, and can overflow${recordHint(tensors)}.`
  );
};

export const onlySavedActivations: Rule = ({ tensors }) =>
  tensors.some(({ role, estimated }) => role === "activations" && !estimated) &&
  "Only the saved activations were seen, and what overflows often lies between them, in attention scores, the residual " +
    `stream or a norm's squares${recordHint(tensors)}.`;

export const recordedInFp32: Rule = ({ recordings = [] }) =>
  recordings.some(({ products }) => !isSixteenBit(products)) &&
  "The run was in FP32, so every result is judged, and code that upcasts, as most norms and losses do, can raise a " +
    "false alarm. Record it in BF16 to see which results would really be 16 bits.";
