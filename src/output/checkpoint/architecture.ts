/** What is known of a model from its folder: its row in the table of real loads, and the type that it runs in. */

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { statOf } from "../../bytes/files.js";
import { parsePythonJson } from "../../bytes/json-document.js";
import { decodeText } from "../../bytes/text.js";
import { CONFIG_FILES } from "../../model/files.js";
import { HEAD, layerOf, templateOf } from "../../model/layers.js";
import type { Cast } from "../../numerics/casts.js";
import { isRecord } from "../../support/collections.js";
import { attempt, InputError } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { printable } from "../../support/text.js";
import type { Architecture } from "./table-row.js";
import { ARCHITECTURES } from "./verified.js";

export interface Model {
  /** Empty if the folder has none. */
  config: Record<string, unknown>;
  configText: string;
  /** Absent for a model outside the table. */
  architecture?: Architecture;
  /** Sentence-transformers calls the model in a way that unpacks nothing. */
  isSentenceTransformer: boolean;
}

export function typeOfPart(config: Model["config"], key: string): unknown {
  const part = config[key];
  return isRecord(part) ? part.model_type : undefined;
}

export function rowsOfType(config: Model["config"]): Architecture[] {
  return ARCHITECTURES.filter(({ type }) => type === config.model_type);
}

/** A part that the config does not name is the default, which the first row has. */
function architectureOf(config: Model["config"]): Architecture | undefined {
  const rows = rowsOfType(config);
  return rows.find(({ parts = {} }) =>
    Object.entries(parts).every(([key, type]) => type === (typeOfPart(config, key) ?? rows[0].parts?.[key])),
  );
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
  const isSentenceTransformer = existsSync(join(folder, "modules.json"));
  return { config, configText, architecture: architectureOf(config), isSentenceTransformer };
}

/** A model that was loaded and saved again may have the new names in its file. */
export function hasLayer({ layers, renamed = {}, prefix }: Architecture, layer: string): boolean {
  const template = templateOf(layer, prefix);
  return layers.includes(template) || Object.values(renamed).some((names) => names.includes(template));
}

export function takesScheme({ schemes }: Architecture, { name }: Cast): boolean {
  return schemes.includes(name);
}

/**
 * Transformers can unpack one scheme as it loads. Several it unpacks only when the whole model is first called, which
 * comes too late for a model that reads its weights earlier, or whose parts are called on their own.
 */
export function mixesSchemes({ architecture, isSentenceTransformer }: Model): boolean {
  return architecture?.mixes !== false && !isSentenceTransformer;
}

/** Tying was the default, which a config does not spell out. */
export function tiesHead({ config }: Model): boolean {
  const text = isRecord(config.text_config) ? config.text_config : {};
  return (config.tie_word_embeddings ?? text.tie_word_embeddings) !== false;
}

/** Whether transformers takes this tensor from the one that it is tied to. */
export function isRetied(model: Model, tensor: { name: string }): boolean {
  const { tied = [], prefix } = model.architecture ?? {};
  if (model.config.tie_word_embeddings === true && layerOf(tensor) === HEAD) return true;
  return tiesHead(model) && tied.includes(templateOf(layerOf(tensor), prefix));
}
