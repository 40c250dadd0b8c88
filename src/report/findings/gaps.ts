/** What the input cannot show. An answer gives these in one line on what was covered. */

import { isOutsidePytorch } from "../../model/files.js";
import type { Tensor } from "../schema.js";
import type { Rule } from "../wording.js";

/** `record` can look only into PyTorch. */
export function canRecord(tensors: readonly Tensor[]): boolean {
  return !tensors.some(({ file }) => isOutsidePytorch(file));
}

function recordHint(tensors: readonly Tensor[]): string {
  return canRecord(tensors) ? ': in PyTorch, "precision-scan trial" tries it' : "";
}

export const GAPS = {
  "activation-gradients-not-examined": ({ roles, hasFp16 }) =>
    hasFp16 &&
    roles.has("gradients") &&
    !roles.has("activation-gradients") &&
    "Activation gradients are often smaller than these. Add them to see how low the scale may go.",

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
