/** A model folder as transformers saves it: its weights and its config. */

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { statOf } from "../../bytes/files.js";
import { parsePythonJson } from "../../bytes/json-document.js";
import { decodeText } from "../../bytes/text.js";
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

export interface ModelFolder {
  path: string;
  /** The file of weights, or their index. */
  weights: string;
  config: { text: string; data: Record<string, unknown> };
}

export function readText(path: string): string {
  const label = printable(path);
  checkLimit(label, LIMITS.modelJson, Number(statOf(path)?.size));
  return decodeText(attempt(`read ${label}`, () => readFileSync(path)));
}

export function readConfig(path: string): ModelFolder["config"] {
  const label = printable(path);
  const text = readText(path);
  const data = parsePythonJson(text, label);
  if (!isRecord(data)) throw new InputError(`${label} is not a model's config: it is not a JSON object.`);
  return { text, data };
}

export function openModelFolder(path: string): ModelFolder {
  const label = printable(path);
  const hint =
    "A checkpoint is made from the folder that save_pretrained writes. Any other input can be cast to one file.";
  if (statOf(path)?.isFile()) throw new InputError(`${label} is a file, and not a model's folder.\n${hint}`);
  const names = attempt(`read the folder ${label}`, () => readdirSync(path));
  if (!existsSync(join(path, CONFIG_FILE))) throw new InputError(`${label} has no ${CONFIG_FILE}.\n${hint}`);
  const weights = WEIGHTS.find((name) => names.includes(name));
  if (!weights)
    throw new InputError(
      `${label} has no model.safetensors or pytorch_model.bin, nor an index of their shards.\n${hint}`,
    );
  return { path, weights: join(path, weights), config: readConfig(join(path, CONFIG_FILE)) };
}
