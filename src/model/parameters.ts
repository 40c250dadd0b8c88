/** What a layer calls its parameters and buffers. */

import { matching } from "./words.js";

/** PyTorch's name for a layer's matrix, or a norm's scale. */
export const isLayerWeight = matching(/\.weight$/);

export const isBias = matching(/bias/i);

export function biasBeside(weight: string): string {
  return weight.replace(/weight$/, "bias");
}

/** What transformers' Trainer spares weight decay: by name, and by the class of the layer, for which `ln` stands here. */
export const isSparedDecay = matching(/bias|layer_?norm|rmsnorm|(^|[._])(norm\d*|ln(_\w+)?)(\.|$)/i);

/** BatchNorm's buffers have their layer's shape, and so would pass for its weight. */
export const isRunningStatistic = matching(/(^|\.)running_(mean|var)$/);

/** The first of a LoRA's two matrices. Its gradient is zero for as long as the second is, which starts so. */
export const isLoraA = matching(/lora_(a|down|embedding_b)(?![a-z])/i);
