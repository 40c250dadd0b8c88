/** What the JSON files beside a model's weights say: its config, and the index of its shards. */

import { parsePythonJson } from "../../bytes/json-document.js";
import { readUpTo } from "../../bytes/source.js";
import { decodeText } from "../../bytes/text.js";
import { CONFIG_FILES, indexNames } from "../../model/files.js";
import type { Siblings } from "../../read/reader.js";
import { isRecord } from "../../support/collections.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import type { Tile } from "../../tensor/packed/parts.js";
import { isSize } from "../../tensor/shape.js";

export type Settings = Record<string, unknown>;

/** Empty if the file is not there. */
function readJson(name: string, siblings: Siblings): Settings {
  const source = siblings.openSibling(name);
  if (!source) return {};
  checkLimit(source.label, LIMITS.modelJson, source.size);
  const document = parsePythonJson(decodeText(readUpTo(source, 0, source.size)), source.label);
  return isRecord(document) ? document : {};
}

/** Each tensor's name with its shard's. Undefined unless an index names this file. */
export function indexedShards(siblings: Siblings): [name: string, shard: string][] | undefined {
  for (const index of indexNames(siblings.fileName)) {
    const { weight_map: map } = readJson(index, siblings);
    if (isRecord(map) && Object.values(map).includes(siblings.fileName))
      return Object.entries(map).filter((place): place is [string, string] => typeof place[1] === "string");
  }
  return undefined;
}

/** Empty for a model that has none. */
export function quantizationConfig(siblings: Siblings): Settings {
  const model = readJson(CONFIG_FILES.model, siblings);
  const text = isRecord(model.text_config) ? model.text_config : {};
  const config = [model.quantization_config, text.quantization_config, model.compression_config].find(isRecord);
  if (config) return config;
  // ChatGLM says this much, and no more.
  if (typeof model.quantization_bit === "number") return { quantization_bit: model.quantization_bit };
  const { quantization } = readJson(CONFIG_FILES.modelOpt, siblings);
  return isRecord(quantization) ? { ...quantization, quant_method: "modelopt" } : {};
}

/** compressed-tensors lists both its schemes and its transforms so. */
export function groupsOf(config: unknown): unknown[] {
  return isRecord(config) && isRecord(config.config_groups) ? Object.values(config.config_groups) : [];
}

/** The `weights` of the groups that name the layer, or else of all. */
export function weightSettings(config: Settings, layer: string): Settings[] {
  const all = groupsOf(config)
    .filter(isRecord)
    .filter(({ weights }) => isRecord(weights));
  const named = all.filter(({ targets }) => Array.isArray(targets) && targets.includes(layer));
  return (named.length > 0 ? named : all).map(({ weights }) => weights as Settings);
}

/** Undefined for anything but two lengths. */
export function tileOf(size: unknown): Tile | undefined {
  const isTile = Array.isArray(size) && size.length === 2 && size.every((length) => isSize(length) && length > 0);
  return isTile ? { rows: size[0], columns: size[1] } : undefined;
}

export function statedBlocks(config: Settings, settings: Settings[]): Tile[] {
  const sizes = settings.flatMap(({ block_structure, group_size }) => [block_structure, [1, group_size]]);
  return [config.weight_block_size, ...sizes].flatMap((size) => tileOf(size) ?? []);
}

export const INTEGER_WIDTHS = [1, 2, 3, 4, 5, 6, 7, 8];

export function statedWidths(settings: Settings[]): number[] {
  return INTEGER_WIDTHS.filter((bits) =>
    settings.some(({ type = "int", num_bits }) => type === "int" && num_bits === bits),
  );
}

/** Codes cross words from compressed-tensors 0.18 on. Undefined if the config names no version. */
export function keepsWholeWords({ version }: Settings): boolean | undefined {
  const numbers = typeof version === "string" && /^(\d+)\.(\d+)/.exec(version);
  return numbers ? Number(numbers[1]) === 0 && Number(numbers[2]) < 18 : undefined;
}
