/** The JSON files beside a model's weights: its config, and the index of its shards. */

import { parsePythonJson } from "../../bytes/json-document.js";
import { readUpTo } from "../../bytes/source.js";
import { decodeText } from "../../bytes/text.js";
import { CONFIG_FILES, indexNames } from "../../model/files.js";
import type { ReadContext } from "../../read/reader.js";
import { isRecord } from "../../support/collections.js";
import { checkLimit, LIMITS } from "../../support/limits.js";

interface Place {
  name: string;
  shard: string;
}

/** Empty if the file is not there. */
function readJson(name: string, context: ReadContext): Record<string, unknown> {
  const source = context.openSibling(name);
  if (!source) return {};
  checkLimit(source.label, LIMITS.modelJson, source.size);
  const document = parsePythonJson(decodeText(readUpTo(source, 0, source.size)), source.label);
  return isRecord(document) ? document : {};
}

/** Empty for a model that has none. */
export function quantizationConfig(context: ReadContext): Record<string, unknown> {
  const model = readJson(CONFIG_FILES.model, context);
  const text = isRecord(model.text_config) ? model.text_config : {};
  const config = [model.quantization_config, text.quantization_config, model.compression_config].find(isRecord);
  if (config) return config;
  // ChatGLM says this much, and no more.
  if (typeof model.quantization_bit === "number") return { quantization_bit: model.quantization_bit };
  const { quantization } = readJson(CONFIG_FILES.modelOpt, context);
  return isRecord(quantization) ? { ...quantization, quant_method: "modelopt" } : {};
}

/** Undefined unless an index names this file. */
export function indexedPlaces(context: ReadContext): Place[] | undefined {
  const { fileName } = context;
  for (const index of indexNames(fileName)) {
    const { weight_map: map } = readJson(index, context);
    if (!isRecord(map) || !Object.values(map).includes(fileName)) continue;
    return Object.entries(map).flatMap(([name, shard]) => (typeof shard === "string" ? { name, shard } : []));
  }
  return undefined;
}
