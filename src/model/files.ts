/** What the files of a model's folder are called. */

import { basename, dirname, join } from "node:path";
import { matching } from "./words.js";

/** transformers' config, and the one that ModelOpt writes beside it. */
export const CONFIG_FILES = { model: "config.json", modelOpt: "hf_quant_config.json" };

/** What transformers calls a model's weights when they are one file, in the order in which it looks for them. */
export const WEIGHT_FILES = { safetensors: "model.safetensors", pickled: "pytorch_model.bin" };

/** The index of the shards that stand in for that one file. */
export function indexName(whole: string): string {
  return `${whole}.index.json`;
}

/** As transformers and llama.cpp name a shard: the stem, its number, how many there are, and the extension. */
const SHARD_NAME = /^(.*)-(\d{1,6})-of-(\d{1,6})(\.\w+)$/s;

/** The names of all of a model's shards, from that of one. None if it is not named as a shard. */
export function shardNames(fileName: string): string[] {
  const [, stem, number, count = "0", extension] = SHARD_NAME.exec(fileName) ?? [];
  const nameOf = (index: number): string =>
    `${stem}-${String(index + 1).padStart(number.length, "0")}-of-${count}${extension}`;
  return Array.from({ length: Number(count) }, (_, index) => nameOf(index));
}

/** The files that transformers saves a model in, when they are so many. */
export function savedNames(count: number): string[] {
  if (count === 1) return [WEIGHT_FILES.safetensors];
  return shardNames(`model-00001-of-${String(count).padStart(5, "0")}.safetensors`);
}

/** llama.cpp finds a split model's parts only under five digits. */
export function ggufPartNames(fileName: string): string[] | undefined {
  const names = /-\d{5}-of-\d{5}\.gguf$/i.test(fileName) ? shardNames(fileName) : [];
  return names.includes(fileName) ? names : undefined;
}

/** Where the index that names a shard may be: under the shard's own stem, or under transformers' usual one. */
export function indexNames(shard: string): string[] {
  const usual = shard.endsWith(".safetensors") ? WEIGHT_FILES.safetensors : WEIGHT_FILES.pickled;
  return [...new Set([shard.replace(SHARD_NAME, "$1$4"), usual])].map(indexName);
}

/** `pytorch_model-00001-of-00002.bin` and `model.safetensors` are the same model. */
export function modelOf(path: string): string {
  const stem = basename(path)
    .replace(/\.[^.]+$/, "")
    .replace(/-\d+-of-\d+/, "")
    .replace(/^(pytorch|tf|flax)_/, "");
  return join(dirname(path), stem);
}

export const isHubModel = matching(/^model.*\.safetensors$/);

/** What the Hub keeps beside such a file for other frameworks, by the path from its folder. */
export const isHubCopy = matching(
  /^(pytorch_model[^/]*\.bin|tf_model(-\d+-of-\d+)?\.h5|flax_model(-\d+-of-\d+)?\.msgpack|rust_model\.ot)$/,
  /^[^/]*\.(tflite|onnx)$|^(onnx|openvino|coreml|original)\//,
);

/** Prose, code, logs and pictures. Any other file is told by its content, so it has to be opened. */
export const isNeverTensors = matching(
  /\.(txt|md|rst|log|out|err|ya?ml|toml|cfg|ini|lock|py|ipynb|sh|html|pdf|png|jpe?g|svg)$/i,
  /(^|\/)(README|LICEN[CS]E|NOTICE)$/i,
);

/** ONNX, llama.cpp, Keras and Flax. */
export const isOutsidePytorch = matching(/\.(onnx|gguf|keras|h5|hdf5|msgpack)(\.gz)?$/i);

export const isOnnxFile = matching(/\.onnx(\.gz)?$/i);

export const isPytorchFile = matching(/\.(pth?|bin|ckpt|tar|distcp|metadata)(\.gz)?$/i);

/** PyTorch's distributed checkpoint is opened by its `.metadata`, and known by its folder. */
export function withoutMetadataFile(path: string): string {
  return path.replace(/(?<=[^./])\/\.metadata$/, "");
}
