/** Findings about what the input cannot show. */

import { castLabel } from "../../numerics/casts.js";
import { counted, listed } from "../../support/text.js";
import { isSixteenBit } from "../../tensor/dtypes.js";
import { storedBits } from "../coverage.js";
import { isMasterWeight } from "../role-names.js";
import { foldedList, type Rule } from "./wording.js";

export const alreadyNarrow: Rule = ({ tensors: all, casts, negligible }) => {
  // A recording is meant to be narrow, and master weights are the FP32 copy.
  const hasMasters = all.some(({ name }) => isMasterWeight(name));
  const tensors = all.filter(({ estimated, role }) => !estimated && !(hasMasters && role === "weights"));
  const stored = tensors.filter(
    (tensor) => tensor.quantised || (/float|complex/.test(tensor.dtype) && storedBits(tensor) <= 16),
  );
  const consequence = "What was lost on the way there cannot be seen; scan an FP32 copy to see it.";
  if (stored.length > 0) {
    const subject =
      stored.length === tensors.length
        ? "The values are"
        : `${counted(stored.length, "tensor")} ${stored.length === 1 ? "is" : "are"}`;
    return `${subject} already stored as ${listed([...new Set(stored.map(({ dtype, quantised }) => quantised ?? dtype))])}. ${consequence}`;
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
    if (exact.length === 0) continue;
    const isAll = tensors.length > 1 && tensors.every((tensor) => tensor.casts[id].verdict === "exact");
    return `Every value${isAll ? "" : ` of ${foldedList(exact)}`} is exact in ${castLabel(id)}, so it was probably narrowed before. ${consequence}`;
  }
  return false;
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

export const activationsNotExamined: Rule = ({ roles, recordings }) => {
  if (roles.has("activations")) return false;
  if (recordings?.length) return "The filters leave out the forward pass, which can overflow by itself.";
  return (
    (roles.has("weights") || roles.has("gradients") || roles.has("activation-gradients")) &&
    'The forward pass was not examined, and can overflow by itself: "precision-scan record" sees it.'
  );
};

export const onlySavedActivations: Rule = ({ tensors }) =>
  tensors.some(({ role, estimated }) => role === "activations" && !estimated) &&
  "Only the saved activations were seen, and what overflows often lies between them: attention scores, the residual " +
    'stream, a norm\'s squares. "precision-scan record" sees every operation.';

export const recordedInFp32: Rule = ({ recordings = [] }) =>
  recordings.some(({ products }) => !isSixteenBit(products)) &&
  "The run was in FP32, so every result is judged, and code that upcasts, as most norms and losses do, can raise a " +
    "false alarm. Record it in BF16 to see which results would really be 16 bits.";
