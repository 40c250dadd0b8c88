/** What optimizers call their state. Every command goes by these tables. */

import { onceForAllLayers } from "../support/fold-names.js";
import { matching, tellingWords } from "./words.js";

/** The key, or the file, under which a trainer saves it all. */
export const OPTIMIZER_WORDS = /\b(optimi[sz]ers?|optim|opt state|optstate|exp avg)\b/;

const isPytorchState = matching(
  /(^|\.)state\.\d+\./, // PyTorch: anything under a parameter's number
  /(^|[./])((max_)?exp_avg\w*|momentum_buffer)($|[./])/, // PyTorch's Adam and SGD
);
/** A model's own tensor may have such a name too. */
const isLikelyState = matching(
  /(^|[./])(exp_inf|momentum|square_avg|grad_avg|acc_delta|mu_product|(row|col)_var)$/, // PyTorch's others
  /^((\d+|inner_state)\.)*(mu|nu|trace)\.(?!(\d+\.)?(weight|bias)$)/, // Optax, but no module that is called `mu`
);

/** DeepSpeed's and Megatron's FP32 copies, which they keep with the optimizer. */
export const isMasterWeight = matching(
  /(^|\.)(single_partition_of_fp32_groups|fp32_(flat_)?groups(_flat)?|fp32_from_fp16)(\.|$)/,
);

/** Adam's moments. PyTorch's end the name of a parameter's state, and Optax's head a tree like the parameters'. */
export const ADAM = {
  pytorch: {
    first: "exp_avg",
    second: "exp_avg_sq",
    /** AMSGrad's running maximum. */
    largestSecond: "max_exp_avg_sq",
    /** Only NAdam keeps it. */
    momentumProduct: "mu_product",
    /** Gives the optimizer's prefix and the parameter's key. */
    firstMoment: /^((?:.*?\.)?)state\.(.+)\.exp_avg$/,
  },
  optax: { first: "mu", second: "nu", firstMoment: /^((?:.*?\.)?)mu\.(.+)$/ },
};
const SECOND_MOMENT = /(?<=^|\.)(exp_avg_sq$|nu(?=\.))/;

/** What transformers' Trainer and Accelerate call the state that they save beside the model. */
export const STATE_FILES = ["optimizer.pt", "optimizer.bin"];

export function isSurelyState(name: string): boolean {
  return isPytorchState(name) || tellingWords(name).some((key) => OPTIMIZER_WORDS.test(key));
}

export const isOptimizerState = onceForAllLayers((name) => isLikelyState(name) || isSurelyState(name));

/** The library whose second moment this is, if any. `nu` is one only in what is known to be optimizer state. */
export function secondMomentOf(name: string, isState: boolean): keyof typeof ADAM | undefined {
  if (name.includes(ADAM.pytorch.second)) return "pytorch";
  return isState && SECOND_MOMENT.test(name) ? "optax" : undefined;
}

export function firstMomentBeside(second: string): string {
  return second.replace(SECOND_MOMENT, (part) => (part === ADAM.optax.second ? ADAM.optax : ADAM.pytorch).first);
}

export function isNadamState(name: string): boolean {
  return name.endsWith(ADAM.pytorch.momentumProduct);
}
