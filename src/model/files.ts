/** What the files of a model's folder are called. */

import { basename, dirname, join } from "node:path";

/** transformers' config, and the one that ModelOpt writes beside it. */
export const CONFIG_FILES = { model: "config.json", modelOpt: "hf_quant_config.json" };

/** As transformers and llama.cpp name a shard: the stem, its number, how many there are, and the extension. */
const SHARD_NAME = /^(.*)-(\d{1,6})-of-(\d{1,6})(\.\w+)$/s;
/** What the Hub keeps beside `model*.safetensors` for other frameworks, by the path from that file's folder. */
const HUB_COPY =
  /^(pytorch_model[^/]*\.bin|tf_model(-\d+-of-\d+)?\.h5|flax_model(-\d+-of-\d+)?\.msgpack|rust_model\.ot|[^/]*\.(tflite|onnx))$|^(onnx|openvino|coreml|original)\//;
/** Prose, code, logs and pictures. Any other file is told by its content, so it has to be opened. */
const NEVER_TENSORS =
  /\.(txt|md|rst|log|out|err|ya?ml|toml|cfg|ini|lock|py|ipynb|sh|html|pdf|png|jpe?g|svg)$|(^|\/)(README|LICEN[CS]E|NOTICE)$/i;

/** The names of all of a model's shards, from that of one. None if it is not named as a shard. */
export function shardNames(fileName: string): string[] {
  const [, stem, number, count = "0", extension] = SHARD_NAME.exec(fileName) ?? [];
  const nameOf = (index: number): string =>
    `${stem}-${String(index + 1).padStart(number.length, "0")}-of-${count}${extension}`;
  return Array.from({ length: Number(count) }, (_, index) => nameOf(index));
}

/** llama.cpp finds a split model's parts only under five digits. */
export function ggufPartNames(fileName: string): string[] | undefined {
  const names = /-\d{5}-of-\d{5}\.gguf$/i.test(fileName) ? shardNames(fileName) : [];
  return names.includes(fileName) ? names : undefined;
}

/** Where the index that names a shard may be: under the shard's own stem, or under transformers' usual one. */
export function indexNames(shard: string): string[] {
  const usual = shard.endsWith(".safetensors") ? "model.safetensors" : "pytorch_model.bin";
  return [...new Set([shard.replace(SHARD_NAME, "$1$4"), usual])].map((whole) => `${whole}.index.json`);
}

/** `pytorch_model-00001-of-00002.bin` and `model.safetensors` are the same model. */
export function modelOf(path: string): string {
  const stem = basename(path)
    .replace(/\.[^.]+$/, "")
    .replace(/-\d+-of-\d+/, "")
    .replace(/^(pytorch|tf|flax)_/, "");
  return join(dirname(path), stem);
}

export function isHubModel(fileName: string): boolean {
  return /^model.*\.safetensors$/.test(fileName);
}

/** `path` is from the folder of a Hub model. */
export function isHubCopy(path: string): boolean {
  return HUB_COPY.test(path);
}

export function isNeverTensors(path: string): boolean {
  return NEVER_TENSORS.test(path);
}

/** ONNX, llama.cpp, Keras and Flax. */
export function isOutsidePytorch(file: string): boolean {
  return /\.(onnx|gguf|keras|h5|hdf5|msgpack)(\.gz)?$/i.test(file);
}

export function isOnnxFile(file: string): boolean {
  return /\.onnx(\.gz)?$/i.test(file);
}

export function isPytorchFile(file: string): boolean {
  return /\.(pth?|bin|ckpt|tar|distcp|metadata)(\.gz)?$/i.test(file);
}

/** PyTorch's distributed checkpoint is opened by its `.metadata`, and known by its folder. */
export function withoutMetadataFile(path: string): string {
  return path.replace(/(?<=[^./])\/\.metadata$/, "");
}
