/** What a layer calls its parameters and buffers. */

/** PyTorch's name for a layer's matrix, or a norm's scale. */
export function isLayerWeight(name: string): boolean {
  return name.endsWith(".weight");
}

export function isBias(name: string): boolean {
  return /bias/i.test(name);
}

export function biasBeside(weight: string): string {
  return weight.replace(/weight$/, "bias");
}

/** What transformers' Trainer spares weight decay: by name, and by the class of the layer, for which `ln` stands here. */
export function isSparedDecay(name: string): boolean {
  return isBias(name) || /layer_?norm|rmsnorm|(^|[._])(norm\d*|ln(_\w+)?)(\.|$)/i.test(name);
}

/** BatchNorm's buffers have their layer's shape, and so would pass for its weight. */
export function isRunningStatistic(name: string): boolean {
  return /(^|\.)running_(mean|var)$/.test(name);
}

/** The first of a LoRA's two matrices. Its gradient is zero for as long as the second is, which starts so. */
export function isLoraA(name: string): boolean {
  return /lora_(a|down|embedding_b)(?![a-z])/i.test(name);
}
