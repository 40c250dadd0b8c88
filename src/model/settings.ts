/** Names and keys that tell a model's settings from its data, where both are plain numbers or text. */

import { matching } from "./words.js";

/** Integers under such a key describe a tensor, and are not one. */
export const isShapeKey = matching(
  /(^|[_.])(shapes?|dims|dimensions|sizes?|strides?)$/, // NumPy, PyTorch, ONNX
  /[a-z](Shapes?|Dims|Sizes?|Strides?)$|^Shape$/, // TensorFlow.js
);

/** Integers under such a key set up a layer of Keras or ONNX, a model or tokenizer of transformers, or a scheduler. */
export const isSettingKey = matching(
  /(^|[_.])(dilations?|dilation_rate|paddings?|pads|cropping|kernels?|ax[ie]s|perm|groups|depths|ids?|tokens|indices|milestones)$/,
  /[a-z](Dilations?|Paddings?|Ax[ie]s|Ids?)$|^dilationRate$/,
);

/** The tokenizers library keeps each word's score there. */
export function isVocabularyKey(key: string): boolean {
  return key === "vocab";
}

/** A PyTorch optimizer's settings are lone numbers, even where they are kept in a list. */
export const isOptimizerSetting = matching(/param_groups\./);

/** Not SentencePiece's character map, a picture or a signature. */
export function mayHoldBase64Tensor(key: string): boolean {
  return !/charsmap|image|png|jpe?g|thumbnail|icon|signature|cert|token/i.test(key);
}

const TENSOR_NAME = /(^|\.)(weights?|bias(es)?|grads?|gradients?)$/;
/** Where Lightning, fairseq and others save what a run was started with. */
const ARGUMENTS_NAME = /(^|[._])(hyper_parameters|hparams|args|config|cfg)\./;

export function isNamedAsTensor(name: string): boolean {
  return TENSOR_NAME.test(name) && !ARGUMENTS_NAME.test(name);
}
