/** Schemes that store a weight under the names of one that we decode, and mean other values by them. */

import { readUpTo, type Source } from "../../bytes/source.js";
import { altersWeight, COMFY_METADATA, COMFY_PARTS, comfySettings } from "../../model/quantised.js";
import { isRecord, oncePer } from "../../support/collections.js";
import type { Part } from "../../tensor/packed/parts.js";
import { groupsOf, type Settings } from "./config.js";
import { type Layer, quantisedWith } from "./layers.js";

const SAMPLED_BYTES = 2 ** 12;
/** One INT8 code in 16 ends in the bits 1000, so this many without one happen once in ten million. */
const TELLING_CODES = 256;
/** A layer's settings are a line of JSON. */
const LONGEST_COMFY_SETTINGS = 2 ** 12;

/** ChatGLM's INT4. Without its config the bytes tell: its codes run from −7 to 7, so no nibble is 1000. */
export function holdsTwoCodesPerByte(codes: Source, config: Settings): boolean {
  if (config.quantization_bit) return config.quantization_bit !== 8;
  const sample = Int8Array.from(readUpTo(codes, 0, SAMPLED_BYTES));
  const wide = sample.filter((code) => code < -8 || code > 7);
  // Ternary weights in INT8 have no such nibble either, and few distinct codes.
  const isVaried = new Set(wide).size > 32;
  return isVaried && wide.length >= TELLING_CODES && !wide.some((code) => (code & 15) === 8);
}

function parsed(text: unknown): Settings {
  const settings = comfySettings(text);
  if (!settings) throw quantisedWith("settings that are not JSON");
  return settings;
}

const comfyLayersIn = oncePer((metadata: Settings): unknown => parsed(metadata[COMFY_METADATA]).layers);

/** The format that ComfyUI names for the layer, in a tensor beside the weight or in the file's metadata. */
export function comfyFormatOf(layer: Layer): string | undefined {
  const settings = layer.optionalPart(COMFY_PARTS.settings);
  if (settings) return String(parsed(readUpTo(settings.values.source, 0, LONGEST_COMFY_SETTINGS)).format);
  if (layer.model.metadata[COMFY_METADATA] === undefined) return undefined;
  const layers = comfyLayersIn(layer.model.metadata);
  const entry = isRecord(layers) ? layers[layer.name] : undefined;
  return String((isRecord(entry) ? entry.format : entry) ?? "");
}

/** Throws if the weight at `leaf` is more than its `parts` say: offset, scaled by column, or rotated. */
export function refuseUnapplied({ model, tensors }: Layer, leaf: string, parts: Part[]): void {
  if (groupsOf(model.config().transform_config).length > 0)
    throw quantisedWith("a transform_config, which rotates the weights");
  const used = new Set(parts.map(({ name }) => name));
  for (const [other, { name }] of tensors) {
    if (!used.has(name) && altersWeight(other, leaf)) throw quantisedWith(`a ${other}, which is not applied`);
  }
}
