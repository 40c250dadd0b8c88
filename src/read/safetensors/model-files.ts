/** The JSON files beside a model's weights: its config, and the index of its shards. */

import { parsePythonJson } from "../../bytes/json-document.js";
import { readUpTo, release } from "../../bytes/source.js";
import { decodeText } from "../../bytes/text.js";
import { isRecord } from "../../support/collections.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import type { ReadContext } from "../reader.js";

/** The stem, the shard's number, how many there are, and the extension. */
export const SHARD_NAME = /^(.*)-(\d{1,6})-of-(\d{1,6})(\.\w+)$/s;

export interface Place {
  name: string;
  shard: string;
}

/** Empty if the file is not there. */
function readJson(name: string, context: ReadContext): Record<string, unknown> {
  const source = context.openSibling(name);
  if (!source) return {};
  try {
    checkLimit(source.label, LIMITS.modelJson, source.size);
    const document = parsePythonJson(decodeText(readUpTo(source, 0, source.size)), source.label);
    return isRecord(document) ? document : {};
  } finally {
    release(source);
  }
}

/** Empty for a model that has none. */
export function quantizationConfig(context: ReadContext): Record<string, unknown> {
  const model = readJson("config.json", context);
  const text = isRecord(model.text_config) ? model.text_config : {};
  const config = [model.quantization_config, text.quantization_config, model.compression_config].find(isRecord);
  if (config) return config;
  // ChatGLM says this much, and no more.
  if (typeof model.quantization_bit === "number") return { quantization_bit: model.quantization_bit };
  const { quantization } = readJson("hf_quant_config.json", context);
  return isRecord(quantization) ? { ...quantization, quant_method: "modelopt" } : {};
}

/** Undefined unless an index names this file. `usualName` is what a model of its kind is called when it is one file. */
export function indexedPlaces(usualName: string, context: ReadContext): Place[] | undefined {
  const { fileName } = context;
  for (const stem of new Set([fileName.replace(SHARD_NAME, "$1$4"), usualName])) {
    const { weight_map: map } = readJson(`${stem}.index.json`, context);
    if (!isRecord(map) || !Object.values(map).includes(fileName)) continue;
    return Object.entries(map).flatMap(([name, shard]) => (typeof shard === "string" ? { name, shard } : []));
  }
  return undefined;
}
