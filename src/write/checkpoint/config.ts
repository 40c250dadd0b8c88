/** The `quantization_config` that tells a loader which layers are packed, and how. */

import { applyEdits, modify } from "jsonc-parser";
import { groupBy, isRecord } from "../../support/collections.js";
import { type Entry, isExpert, isPacked, layerOf } from "./entries.js";
import type { ModelFolder } from "./model-folder.js";
import { formatNameOf, settingsOf } from "./packing.js";

const KEY = "quantization_config";
const HEAD = "lm_head";

/** What transformers adds to a name, or drops from it, as it loads a model that has several parts. */
const WRAPPERS = ["model", "language_model", "vision_model"];
const ANY_WRAPPERS = `(?:(?:${WRAPPERS.join("|")})\\.)*`;

function escaped(text: string): string {
  return text.replace(/\W/g, "\\$&");
}

/** A pattern for the layer under any wrappers, which may stand before its first component and before its second. */
function underAnyWrappers(layer: string): string {
  const [first, ...rest] = layer.split(".").filter((component) => !WRAPPERS.includes(component));
  return rest.length > 0 ? `${escaped(first)}\\.${ANY_WRAPPERS}${escaped(rest.join("."))}` : escaped(layer);
}

/**
 * A target is a layer's name in the loaded model, which is not always its name in the file. Transformers also merges
 * experts into one tensor, and finds their scheme by a pattern that has that word in it.
 */
function targetsOf(layers: string[], allLayers: string[], hasParts: boolean): string[] {
  const own = new Set(layers);
  const anyExpert = (layer: string): string => underAnyWrappers(layer).replace(/(?<=experts\\\.)\d+/, "\\d+");
  const taken = new Set(allLayers.filter((layer) => isExpert(layer) && !own.has(layer)).map(anyExpert));
  const names: string[] = [];
  const patterns = new Set<string>();
  for (const layer of layers) {
    if (isExpert(layer) && !taken.has(anyExpert(layer))) patterns.add(anyExpert(layer));
    else if (hasParts) patterns.add(underAnyWrappers(layer));
    else names.push(layer);
  }
  return patterns.size > 0 ? [...names, `re:${ANY_WRAPPERS}(?:${[...patterns].join("|")})$`] : names;
}

function quantizationConfig(entries: Entry[], hasParts: boolean): object | undefined {
  const packed = entries.filter(isPacked);
  const groups = [...groupBy(packed, ({ cast }) => JSON.stringify(settingsOf(cast))).values()].map((layers) => ({
    targets: targetsOf(layers.map(layerOf), entries.map(layerOf), hasParts),
    format: formatNameOf(layers[0].cast),
    weights: settingsOf(layers[0].cast),
    input_activations: null,
    output_activations: null,
  }));
  if (groups.length === 0) return undefined;
  // vLLM wants every linear layer to be a target or ignored, and a tied head is in no file.
  const plain = entries.filter(
    (entry) => !isPacked(entry) && entry.name.endsWith(".weight") && entry.member.values.shape.length === 2,
  );
  const ignore = new Set(plain.map(layerOf));
  if (!packed.some((entry) => layerOf(entry).endsWith(HEAD))) ignore.add(HEAD);
  const formats = new Set(groups.map(({ format }) => format));
  return {
    quant_method: "compressed-tensors",
    quantization_status: "compressed",
    format: formats.size === 1 ? groups[0].format : "mixed-precision",
    config_groups: Object.fromEntries(groups.map((group, index) => [`group_${index}`, group])),
    ignore: [...ignore],
  };
}

/** The text is edited, since writing it anew would turn Python's 1.0 into an integer, and lose its Infinity. */
export function configText({ text, data }: ModelFolder["config"], entries: Entry[]): string {
  const options = { formattingOptions: { insertSpaces: true, tabSize: 2 }, getInsertionIndex: () => 0 };
  const withValue = (before: string, path: string[], value: unknown): string =>
    applyEdits(before, modify(before, path, value, options));
  const hasParts = isRecord(data.text_config) || isRecord(data.vision_config);
  let edited = withValue(text, ["compression_config"], undefined);
  if (isRecord(data.text_config)) edited = withValue(edited, ["text_config", KEY], undefined);
  return withValue(edited, [KEY], quantizationConfig(entries, hasParts));
}
