/** What goes into a file beside the tensors that are cast: quantised weights that stay so, and the metadata. */

import type { Skipped } from "../../inputs/inputs.js";
import { isPytorchFile } from "../../model/files.js";
import { COMFY_METADATA, comfySettings } from "../../model/quantised.js";
import type { Container } from "../../output/tensor-files/containers.js";
import type { Placed } from "../../output/tensor-files/layout.js";
import { METADATA_KEY } from "../../read/safetensors.js";
import { isRecord } from "../../support/collections.js";

/** The lone numbers and strings that an input has among its tensors. Only safetensors' own metadata is carried. */
export class Notes {
  readonly metadata = new Map<string, string>();
  private readonly otherNames: string[] = [];

  constructor(private readonly container: Container) {}

  readonly take = (name: string, value: unknown): void => {
    const prefix = `${METADATA_KEY}.`;
    if (this.container.keepsMetadata && name.startsWith(prefix))
      this.metadata.set(name.slice(prefix.length), String(value));
    else this.otherNames.push(name);
  };

  others(file: string): Skipped[] {
    return this.otherNames.map((name) => ({ file, name, reason: "not a tensor" }));
  }
}

function isQuantised({ source }: Placed): boolean {
  return "parts" in source.values;
}

/**
 * A quantised weight that is not cast is written as its own codes and scales. One that is cast leaves behind all that
 * told a loader how to decode it.
 */
export function withStoredParts(placed: Placed[], isCast: (entry: Placed) => boolean): Placed[] {
  const decoded = new Set(placed.filter((entry) => isQuantised(entry) && isCast(entry)).map(({ name }) => name));
  const allDecoded = decoded.size > 0 && placed.every((entry) => !isQuantised(entry) || isCast(entry));
  return placed.flatMap((entry): Placed | Placed[] => {
    const { file, values, skip, partOf } = entry.source;
    if (skip?.code === "quantisation" && (partOf === undefined ? allDecoded : decoded.has(partOf))) return [];
    if (!("parts" in values) || isCast(entry)) return entry;
    return values.parts.map((part) => ({ name: part.name, source: { file, ...part } }));
  });
}

/** The input's metadata, as it holds for the output. */
export function outputMetadata(
  metadata: Map<string, string>,
  placed: Placed[],
  isCast: (entry: Placed) => boolean,
): Map<string, string> {
  const output = new Map(metadata);
  // Some versions of transformers load no file without it.
  if (!output.has("format") && placed.some(({ source }) => isPytorchFile(source.file))) output.set("format", "pt");
  const settings = comfySettings(output.get(COMFY_METADATA));
  if (!isRecord(settings?.layers) || !placed.some(isQuantised)) return output;
  const cast = new Set(placed.filter(isCast).map(({ name }) => name));
  const layers = Object.entries(settings.layers).filter(([layer]) => !cast.has(`${layer}.weight`));
  if (layers.length === 0) output.delete(COMFY_METADATA);
  else output.set(COMFY_METADATA, JSON.stringify({ ...settings, layers: Object.fromEntries(layers) }));
  return output;
}
