/** The `quantization_config` that tells a loader which layers are packed, and how. */

import { applyEdits, modify } from "jsonc-parser";
import { groupBy, isRecord } from "../../support/collections.js";
import type { ModelFolder } from "./model-folder.js";
import { formatNameOf, settingsOf } from "./packing.js";
import { type Entry, isPacked, layerOf } from "./shard.js";

const KEY = "quantization_config";
const HEAD = "lm_head";

function quantizationConfig(entries: Entry[]): object | undefined {
  const packed = entries.filter(isPacked);
  const groups = [...groupBy(packed, ({ cast }) => JSON.stringify(settingsOf(cast))).values()].map((layers) => ({
    targets: layers.map(layerOf),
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
  let edited = withValue(text, ["compression_config"], undefined);
  if (isRecord(data.text_config)) edited = withValue(edited, ["text_config", KEY], undefined);
  return withValue(edited, [KEY], quantizationConfig(entries));
}
