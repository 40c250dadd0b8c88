/** What goes into a file beside the tensors that are cast: quantised weights that stay so, and the metadata. */

import type { Skipped } from "../../inputs/inputs.js";
import { isPytorchFile } from "../../model/files.js";
import { COMFY_METADATA, comfySettings } from "../../model/quantised.js";
import type { Written } from "../../output/checkpoint/packing.js";
import type { Container } from "../../output/tensor-files/containers.js";
import { METADATA_KEY } from "../../read/safetensors.js";
import { isRecord } from "../../support/collections.js";

function isQuantised({ source }: Written): boolean {
  return "parts" in source.values;
}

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

  /** The input's metadata, as it holds for a file of these entries. */
  metadataFor(entries: Written[]): Map<string, string> {
    const output = new Map(this.metadata);
    // Some versions of transformers load no file without it.
    if (!output.has("format") && entries.some(({ source }) => isPytorchFile(source.file))) output.set("format", "pt");
    const settings = comfySettings(output.get(COMFY_METADATA));
    if (!isRecord(settings?.layers) || !entries.some(isQuantised)) return output;
    const decoded = new Set(entries.filter(({ cast }) => cast).map(({ name }) => name));
    const layers = Object.entries(settings.layers).filter(([layer]) => !decoded.has(`${layer}.weight`));
    if (layers.length === 0) output.delete(COMFY_METADATA);
    else output.set(COMFY_METADATA, JSON.stringify({ ...settings, layers: Object.fromEntries(layers) }));
    return output;
  }
}

/**
 * A quantised weight that is not cast is written as its own codes and scales. One that is cast leaves behind all that
 * told a loader how to decode it.
 */
export function withStoredParts(entries: Written[]): Written[] {
  const quantised = entries.filter(isQuantised);
  const decoded = new Set(quantised.filter(({ cast }) => cast).map(({ name }) => name));
  const allDecoded = decoded.size > 0 && decoded.size === quantised.length;
  return entries.flatMap((entry): Written | Written[] => {
    const { file, values, skip, partOf } = entry.source;
    if (skip?.code === "quantisation" && (partOf === undefined ? allDecoded : decoded.has(partOf))) return [];
    if (!("parts" in values) || entry.cast) return entry;
    return values.parts.map((part) => ({ name: part.name, source: { file, ...part } }));
  });
}
