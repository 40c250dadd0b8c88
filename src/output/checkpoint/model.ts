/** A model's folder as transformers saves it: its weights, its config, and its row in the table of real loads. */

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { statOf } from "../../bytes/files.js";
import { parsePythonJson } from "../../bytes/json-document.js";
import { decodeText } from "../../bytes/text.js";
import { CONFIG_FILES, indexName, WEIGHT_FILES } from "../../model/files.js";
import { isRecord } from "../../support/collections.js";
import { attempt, InputError } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { printable } from "../../support/text.js";
import type { Architecture } from "./table-row.js";
import { ARCHITECTURES } from "./verified.js";

type Config = Record<string, unknown>;

export interface Model {
  folder: string;
  /** Empty if the folder has none. */
  config: Config;
  configText: string;
  /** Absent for a model outside the table. */
  architecture?: Architecture;
  /** Sentence-transformers calls the model in a way that unpacks nothing. */
  isSentenceTransformer: boolean;
}

const WEIGHTS = Object.values(WEIGHT_FILES).flatMap((name) => [name, indexName(name)]);
const HOW_TO_SAVE =
  "A checkpoint is made from the folder that save_pretrained writes. Any other input can be cast to one file.";

/** The file of weights that a loader takes from the folder, or their index. */
export function weightsIn(folder: string): string {
  const label = printable(folder);
  const unfit = (fault: string): InputError => new InputError(`${label} ${fault}.\n${HOW_TO_SAVE}`);
  if (statOf(folder)?.isFile()) throw unfit("is a file, and not a model's folder");
  const names = attempt(`read the folder ${label}`, () => readdirSync(folder));
  if (!existsSync(join(folder, CONFIG_FILES.model))) throw unfit(`has no ${CONFIG_FILES.model}`);
  const weights = WEIGHTS.find((name) => names.includes(name));
  if (!weights) throw unfit("has no model.safetensors or pytorch_model.bin, nor an index of their shards");
  return join(folder, weights);
}

/** The table's rows for a config's `model_type`, and the types that it gives those parts which it is free to choose. */
export function lookUp(config: Config): { rows: Architecture[]; parts: Record<string, unknown> } {
  const rows = ARCHITECTURES.filter(({ type }) => type === config.model_type);
  const named = Object.keys(rows[0]?.parts ?? {}).map((key) => [
    key,
    isRecord(config[key]) ? config[key].model_type : null,
  ]);
  return { rows, parts: Object.fromEntries(named) };
}

export function readText(path: string): string {
  const label = printable(path);
  checkLimit(label, LIMITS.modelJson, Number(statOf(path)?.size));
  return decodeText(attempt(`read ${label}`, () => readFileSync(path)));
}

export function modelIn(folder: string): Model {
  const path = join(folder, CONFIG_FILES.model);
  const configText = existsSync(path) ? readText(path) : "{}";
  const config = parsePythonJson(configText, printable(path));
  if (!isRecord(config)) throw new InputError(`${printable(path)} is not a model's config: it is not a JSON object.`);
  const { rows, parts } = lookUp(config);
  // A part that the config does not name is the default, which the first row has.
  const architecture = rows.find((row) =>
    Object.entries(row.parts ?? {}).every(([key, type]) => type === (parts[key] ?? rows[0].parts?.[key])),
  );
  return { folder, config, configText, architecture, isSentenceTransformer: existsSync(join(folder, "modules.json")) };
}

/** Tying was the default, which a config does not spell out. */
export function tiesHead({ config }: Model): boolean {
  const text = isRecord(config.text_config) ? config.text_config : {};
  return (config.tie_word_embeddings ?? text.tie_word_embeddings) !== false;
}
