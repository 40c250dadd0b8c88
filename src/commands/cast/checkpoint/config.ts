/** The `quantization_config` that tells a loader which layers are packed, and how. */

import { applyEdits, modify } from "jsonc-parser";
import {
  ANY_EXPERT,
  HEAD,
  isExpert,
  layerOf,
  namesInEngines,
  patternFor,
  renamedTo,
  templateOf,
} from "../../../model/layers.js";
import { isLayerWeight } from "../../../model/parameters.js";
import type { Model } from "../../../output/checkpoint/model.js";
import { formatNameOf, isPacked, type Packed, settingsOf, type Written } from "../../../output/checkpoint/packing.js";
import { groupBy, isRecord } from "../../../support/collections.js";

const KEY = "quantization_config";
/** A record with any of these is the config of a part. */
const PART_KEYS = ["model_type", "dtype", "torch_dtype"];

export interface Contents {
  entries: Written[];
  model: Model;
  /** The type that the model is to run in. */
  dtype: string;
}

/** A target is matched with a layer's name in the loaded model, which is not always its name in the file. */
function targetsOf(group: Packed[], { entries, model }: Contents): string[] {
  const { prefix, renamed = {} } = model.architecture ?? {};
  const experts = entries.filter(({ name }) => isExpert(name) && isLayerWeight(name));
  const own = new Set<Written>(group);
  const hasAllExperts = experts.length > 0 && experts.every((entry) => own.has(entry));
  const renamings = new Map(Object.entries(renamed));
  const names = group
    .map(layerOf)
    .filter((layer) => !(hasAllExperts && isExpert(layer)))
    .flatMap((layer) => {
      const loaded = renamings.get(templateOf(layer, prefix)) ?? [];
      return [...namesInEngines(layer), ...loaded.map((template) => renamedTo(template, layer))];
    });
  const targets = names.length > 0 ? [patternFor(names, prefix)] : [];
  return hasAllExperts ? [...targets, ANY_EXPERT] : targets;
}

function quantizationConfig(contents: Contents): object | undefined {
  const { entries } = contents;
  const bySettings = groupBy(entries.filter(isPacked), (entry) => JSON.stringify(settingsOf(entry)));
  const groups = [...bySettings.values()].map((group) => ({
    targets: targetsOf(group, contents),
    format: formatNameOf(group[0].cast),
    weights: settingsOf(group[0]),
    input_activations: null,
    output_activations: null,
  }));
  if (groups.length === 0) return undefined;
  // SGLang wants every linear layer to be a target or ignored.
  const plain = entries.filter(
    (entry) => !isPacked(entry) && isLayerWeight(entry.name) && entry.source.values.shape.length === 2,
  );
  const formats = new Set(groups.map(({ format }) => format));
  return {
    quant_method: "compressed-tensors",
    quantization_status: "compressed",
    format: formats.size === 1 ? groups[0].format : "mixed-precision",
    // Transformers then unpacks as it loads, so that any part of the model may be called first.
    ...(groups.length === 1 && { dequantize: true }),
    config_groups: Object.fromEntries(groups.map((group, index) => [`group_${index}`, group])),
    ignore: [...new Set([...plain.map(layerOf).flatMap(namesInEngines), HEAD])],
  };
}

/** Where a config and its parts state their type. A part that is loaded alone would otherwise take that of a tensor. */
function dtypePaths(config: Record<string, unknown>): string[][] {
  const parts = Object.entries(config).flatMap(([key, part]) =>
    isRecord(part) && PART_KEYS.some((own) => own in part) && key !== KEY
      ? dtypePaths(part).map((path) => [key, ...path])
      : [],
  );
  return [["dtype"], ...("torch_dtype" in config ? [["torch_dtype"]] : []), ...parts];
}

/** The text is edited, since writing it anew would turn Python's 1.0 into an integer, and lose its Infinity. */
export function configText(contents: Contents): string {
  const { config } = contents.model;
  const options = { formattingOptions: { insertSpaces: true, tabSize: 2 }, getInsertionIndex: () => 0 };
  const withValue = (before: string, path: string[], value: unknown): string =>
    applyEdits(before, modify(before, path, value, options));
  let edited = contents.model.configText;
  for (const path of dtypePaths(config)) edited = withValue(edited, path, contents.dtype);
  edited = withValue(edited, ["compression_config"], undefined);
  if (isRecord(config.text_config)) edited = withValue(edited, ["text_config", KEY], undefined);
  return withValue(edited, [KEY], quantizationConfig(contents));
}
