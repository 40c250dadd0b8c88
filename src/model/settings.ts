/** Names and keys that tell a model's settings from its data, where both are plain numbers or text. */

/** NumPy's, PyTorch's and ONNX's, and in camel case those of TensorFlow.js. */
const SHAPE_KEY = /(^|[_.])(shapes?|dims|dimensions|sizes?|strides?)$|[a-z](Shapes?|Dims|Sizes?|Strides?)$|^Shape$/;
/** Of the layers in Keras's and ONNX's graphs, of transformers' configs and tokenizers, and of PyTorch's schedulers. */
const SETTING_KEY =
  /(^|[_.])(dilations?|dilation_rate|paddings?|pads|cropping|kernels?|ax[ie]s|perm|groups|depths|ids?|tokens|indices|milestones)$|[a-z](Dilations?|Paddings?|Ax[ie]s|Ids?)$|^dilationRate$/;
/** SentencePiece's character map, pictures and signatures. */
const OTHER_BASE64_KEY = /charsmap|image|png|jpe?g|thumbnail|icon|signature|cert|token/i;
const TENSOR_NAME = /(^|\.)(weights?|bias(es)?|grads?|gradients?)$/;
/** Where Lightning, fairseq and others save what a run was started with. */
const ARGUMENTS_NAME = /(^|[._])(hyper_parameters|hparams|args|config|cfg)\./;

/** Integers under such a key describe a tensor, and are not one. */
export function isShapeKey(key: string): boolean {
  return SHAPE_KEY.test(key);
}

/** Integers under such a key set up a layer or a tokenizer. */
export function isSettingKey(key: string): boolean {
  return SETTING_KEY.test(key);
}

/** The tokenizers library keeps each word's score there. */
export function isVocabularyKey(key: string): boolean {
  return key === "vocab";
}

export function mayHoldBase64Tensor(key: string): boolean {
  return !OTHER_BASE64_KEY.test(key);
}

/** A PyTorch optimizer's settings are lone numbers, even where they are kept in a list. */
export function isOptimizerSetting(name: string): boolean {
  return name.includes("param_groups.");
}

export function isNamedAsTensor(name: string): boolean {
  return TENSOR_NAME.test(name) && !ARGUMENTS_NAME.test(name);
}
