/** A model folder as transformers saves it: the weights, the config, and the files that go with them. */

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { statOf } from "../../bytes/files.js";
import { parsePythonJson } from "../../bytes/json-document.js";
import { decodeText } from "../../bytes/text.js";
import { listFolder } from "../../inputs/files/folder.js";
import type { Skipped } from "../../inputs/inputs.js";
import { isRecord } from "../../support/collections.js";
import { attempt, InputError } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { printable } from "../../support/text.js";

export const CONFIG_FILE = "config.json";
/** In the order in which transformers looks for them. */
const WEIGHTS = [
  "model.safetensors",
  "model.safetensors.index.json",
  "pytorch_model.bin",
  "pytorch_model.bin.index.json",
];
/** These describe the weights that are being replaced, or are the folder's own business. */
const LEFT_BEHIND = /(^|[\\/])\.|^config\.json$|^hf_quant_config\.json$|\.index\.json$/;

export interface ModelFolder {
  path: string;
  /** The file of weights, or their index. */
  weights: string;
  config: { text: string; data: Record<string, unknown> };
}

export function readConfig(path: string): ModelFolder["config"] {
  const label = printable(path);
  checkLimit(label, LIMITS.modelJson, Number(statOf(path)?.size));
  const text = decodeText(attempt(`read ${label}`, () => readFileSync(path)));
  const data = parsePythonJson(text, label);
  if (!isRecord(data)) throw new InputError(`${label} is not a model's config: it is not a JSON object.`);
  return { text, data };
}

export function openModelFolder(path: string): ModelFolder {
  const label = printable(path);
  const wayOut =
    "A checkpoint is made from the folder that save_pretrained writes. Any other input can be cast to one file.";
  if (statOf(path)?.isFile()) throw new InputError(`${label} is a file, and not a model's folder.\n${wayOut}`);
  const names = attempt(`read the folder ${label}`, () => readdirSync(path));
  if (!existsSync(join(path, CONFIG_FILE))) throw new InputError(`${label} has no ${CONFIG_FILE}.\n${wayOut}`);
  const weights = WEIGHTS.find((name) => names.includes(name));
  if (!weights)
    throw new InputError(
      `${label} has no model.safetensors or pytorch_model.bin, nor an index of their shards.\n${wayOut}`,
    );
  return { path, weights: join(path, weights), config: readConfig(join(path, CONFIG_FILE)) };
}

/**
 * The files to copy, as paths within the folder. Tensor files that are not the model's, such as an optimizer's state or
 * an ONNX export, stay behind, and so does the rest of a subfolder that has any.
 */
export function otherFiles(
  { path: folder }: ModelFolder,
  weightFiles: string[],
): { copied: string[]; left: Skipped[] } {
  const weights = new Set(weightFiles.map((path) => relative(folder, path)));
  const files = listFolder(folder, {})
    .map(({ path, skip }) => ({ path, name: relative(folder, path), isOther: skip?.code === "other-file" }))
    .filter(({ name }) => !weights.has(name) && !LEFT_BEHIND.test(name));
  const withTensors = new Set(files.filter(({ isOther }) => !isOther).map(({ name }) => dirname(name)));
  withTensors.delete(".");
  const copied: string[] = [];
  const left: Skipped[] = [];
  for (const { path, name, isOther } of files) {
    if (!statOf(path)?.isFile()) left.push({ file: path, name, reason: "not a regular file" });
    else if (isOther && !withTensors.has(dirname(name))) copied.push(name);
    else left.push({ file: path, name, reason: "no part of the model" });
  }
  return { copied, left };
}
