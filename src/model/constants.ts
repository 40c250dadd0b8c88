/** Tensors in which a small error is not a small error in the model. */

import { onceForAllLayers } from "../support/fold-names.js";
import { isOnnxFile } from "./files.js";

/** Each kind, as a sentence names it. */
export const CONSTANT_LABELS = {
  rotary: "rotary frequencies",
  position: "positions",
  schedule: "noise schedules",
  router: "router biases",
  variance: "running variances",
  decay: "state-space decays",
  epsilon: "epsilons",
  /** A number in a model's code, which an exporter wrote into its graph: a mask, an epsilon, a factor. */
  literal: "graph constants",
  mask: "masks",
  scale: "quantisation scales",
};
export type ConstantKind = keyof typeof CONSTANT_LABELS;

/** The last component of such a name, and what the rest of the name must hold where that is not enough. */
const CONSTANTS: [ConstantKind, last: RegExp, rest?: RegExp][] = [
  // transformers, Meta's Llama, llama.cpp
  ["rotary", /^((original_)?inv_freqs?|freqs(_cis|_cos|_sin)?|(cos|sin)_cached|rope_(freqs|cos|sin)\w*)$/],
  ["rotary", /^(weight|cos|sin)$/, /(^|\.)(rope|rope_freqs|rope_factors_\w+|rotary_emb)$/],
  ["position", /^(positions|position_ids)$/],
  // Stable Diffusion, diffusers, k-diffusion
  ["schedule", /^(\w*alphas_cumprod\w*|betas|(log_)?sigmas|timesteps|posterior_(variance|log_var|mean_coef)\w*)$/],
  // DeepSeek, Megatron, gpt-oss, llama.cpp
  ["router", /^(e_score_correction_bias|expert_bias)$/],
  ["router", /^bias$/, /(^|\.)(router|exp_probs_b|ffn_gate_inp|(mlp|ffn|\w*moe)\.gate)$/],
  // BatchNorm in PyTorch, Keras and Flax
  ["variance", /^(running_var|moving_variance(:0)?)$/],
  ["variance", /^var$/, /(^|\.)batch_stats(\.|$)/],
  // Mamba, S4, llama.cpp, RWKV
  ["decay", /^(A_log|dt_bias|log_A_real|log_dt|ssm_a|time_decay|time_first)$/],
  ["epsilon", /^(eps|epsilon|variance_epsilon)$/],
  // PyTorch's exporter names an ONNX constant after the module that uses it.
  ["epsilon", /^Constant(_\d+)?_output_0$/, /(norm|\bln)[^/]*$/i],
  ["literal", /^Constant(_\d+)?_output_0$/],
  // GPT-2
  ["mask", /^masked_bias$/],
  // compressed-tensors, ModelOpt, DeepSeek, ComfyUI
  ["scale", /^((weight|input|output|act|k|v|q|kv)_(global_)?scale(_inv|_2)?|scale_(weight|input))$/],
];

const rowsEndingIn = onceForAllLayers((leaf) => CONSTANTS.filter(([, last]) => last.test(leaf)));

/** Undefined for an ordinary tensor. */
export function constantKind(name: string): ConstantKind | undefined {
  const start = Math.max(name.lastIndexOf("."), name.lastIndexOf("/")) + 1;
  const module = name.slice(0, Math.max(start - 1, 0));
  return rowsEndingIn(name.slice(start)).find(([, , rest]) => rest?.test(module) ?? true)?.[0];
}

interface Sized {
  file: string;
  name: string;
  count: number;
}

/** The same, for a tensor whose file and size are known. Other ONNX exporters only number their literals. */
export function constantOf({ file, name, count }: Sized): ConstantKind | undefined {
  return constantKind(name) ?? (count === 1 && isOnnxFile(file) ? "literal" : undefined);
}

/** A tiny literal's value cannot tell an epsilon from a factor, such as a quantisation scale. */
export function mayBeEpsilon(tensor: Sized): boolean {
  const kind = constantOf(tensor);
  return kind === "epsilon" || (kind === "literal" && !/scale/i.test(tensor.name));
}
