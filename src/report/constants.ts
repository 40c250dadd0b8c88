/** Tensors in which a small error is not a small error in the model. They are known by their names. */

import type { CastStats } from "../measure/stats.js";
import { onceForAllLayers } from "../support/fold-names.js";

/** The literals of a model's code, which an exporter wrote into its graph: masks, epsilons, factors. */
export const GRAPH_CONSTANTS = "graph constants";

/** What it is, the last component of such a name, and what the rest of the name must hold where that is not enough. */
const CONSTANTS: [kind: string, last: RegExp, rest?: RegExp][] = [
  ["rotary frequencies", /^((original_)?inv_freqs?|freqs(_cis|_cos|_sin)?|(cos|sin)_cached|rope_(freqs|cos|sin)\w*)$/],
  ["rotary frequencies", /^(weight|cos|sin)$/, /(^|\.)(rope|rope_freqs|rope_factors_\w+|rotary_emb)$/],
  ["positions", /^(positions|position_ids)$/],
  [
    "noise schedules",
    /^(\w*alphas_cumprod\w*|betas|(log_)?sigmas|timesteps|posterior_(variance|log_var|mean_coef)\w*)$/,
  ],
  ["router biases", /^(e_score_correction_bias|expert_bias)$/],
  ["router biases", /^bias$/, /(^|\.)(router|exp_probs_b|ffn_gate_inp|(mlp|ffn|\w*moe)\.gate)$/],
  ["running variances", /^(running_var|moving_variance(:0)?)$/],
  ["running variances", /^var$/, /(^|\.)batch_stats(\.|$)/],
  ["state-space decays", /^(A_log|dt_bias|log_A_real|log_dt|ssm_a|time_decay|time_first)$/],
  ["epsilons", /^(eps|epsilon|variance_epsilon)$/],
  // PyTorch's exporter names an ONNX constant after the module that uses it.
  ["epsilons", /^Constant(_\d+)?_output_0$/, /(norm|\bln)[^/]*$/i],
  [GRAPH_CONSTANTS, /^Constant(_\d+)?_output_0$/],
  ["masks", /^masked_bias$/],
  ["quantisation scales", /^((weight|input|output|act|k|v|q|kv)_(global_)?scale(_inv|_2)?|scale_(weight|input))$/],
];

function kindOf(name: string): string | undefined {
  const start = Math.max(name.lastIndexOf("."), name.lastIndexOf("/")) + 1;
  const last = name.slice(start);
  const rest = name.slice(0, Math.max(start - 1, 0));
  return CONSTANTS.find(
    ([, lastPattern, restPattern]) => lastPattern.test(last) && (restPattern?.test(rest) ?? true),
  )?.[0];
}

/** Such as "rotary frequencies". Undefined for an ordinary tensor. */
export const constantKind = onceForAllLayers(kindOf);

/** The same, for a tensor whose file and size are known. Other ONNX exporters only number their literals. */
export function constantOf({ file, name, count }: { file: string; name: string; count: number }): string | undefined {
  return constantKind(name) ?? (count === 1 && /\.onnx(\.gz)?$/i.test(file) ? GRAPH_CONSTANTS : undefined);
}

/** Whether a cast takes a value out of range altogether, at either end. */
export function overflowsOrVanishes({ overflow, error }: CastStats): boolean {
  return overflow > 0 || !error || error.max >= 1;
}

/** An epsilon does its job at a few digits. FP16 has 1e-5 only as a subnormal, and every FP16 model runs so. */
export function bearsRounding(kind: string | undefined, stats: CastStats): boolean {
  return (kind === "epsilons" || kind === GRAPH_CONSTANTS) && !overflowsOrVanishes(stats);
}
