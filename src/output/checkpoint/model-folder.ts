/** A model folder as transformers saves it: its weights and its config. */

import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { statOf } from "../../bytes/files.js";
import { CONFIG_FILES } from "../../model/files.js";
import { attempt, InputError } from "../../support/errors.js";
import { printable } from "../../support/text.js";
import { type Model, modelIn } from "./architecture.js";

/** In the order in which transformers looks for them. */
const WEIGHTS = [
  "model.safetensors",
  "model.safetensors.index.json",
  "pytorch_model.bin",
  "pytorch_model.bin.index.json",
];

export interface ModelFolder extends Model {
  path: string;
  /** The file of weights, or their index. */
  weights: string;
}

export function openModelFolder(path: string): ModelFolder {
  const label = printable(path);
  const hint =
    "A checkpoint is made from the folder that save_pretrained writes. Any other input can be cast to one file.";
  if (statOf(path)?.isFile()) throw new InputError(`${label} is a file, and not a model's folder.\n${hint}`);
  const names = attempt(`read the folder ${label}`, () => readdirSync(path));
  if (!existsSync(join(path, CONFIG_FILES.model)))
    throw new InputError(`${label} has no ${CONFIG_FILES.model}.\n${hint}`);
  const weights = WEIGHTS.find((name) => names.includes(name));
  if (!weights)
    throw new InputError(
      `${label} has no model.safetensors or pytorch_model.bin, nor an index of their shards.\n${hint}`,
    );
  return { path, weights: join(path, weights), ...modelIn(path) };
}
