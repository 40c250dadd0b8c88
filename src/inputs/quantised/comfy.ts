/** How ComfyUI says what each layer is: in a tensor beside the weight, or in the file's metadata. */

import { readUpTo } from "../../bytes/source.js";
import { COMFY_METADATA, COMFY_PARTS, comfySettings } from "../../model/quantised.js";
import { FP8_E4M3, FP8_E5M2 } from "../../numerics/formats.js";
import { isRecord, oncePer } from "../../support/collections.js";
import { type Candidate, optionalPartAt, quantisedWith } from "./candidate.js";

/** ComfyUI's names for the FP8 types, whose codes it may store as plain bytes. */
export const COMFY_FORMATS = new Map([
  ["float8_e4m3fn", FP8_E4M3],
  ["float8_e5m2", FP8_E5M2],
]);
/** A layer's settings are a line of JSON. */
const LONGEST_SETTINGS = 2 ** 12;

function parsed(text: unknown): Record<string, unknown> {
  const settings = comfySettings(text);
  if (!settings) throw quantisedWith("settings that are not JSON");
  return settings;
}

/** A file's list of layers is parsed once, and not for each of them. */
const layersIn = oncePer((metadata: Candidate["metadata"]): unknown => parsed(metadata[COMFY_METADATA]).layers);

/** The format that ComfyUI names for this layer, if it names one. */
export function comfyFormatOf(candidate: Candidate): string | undefined {
  const { layer, metadata } = candidate;
  const settings = optionalPartAt(candidate, COMFY_PARTS.settings);
  if (settings) return String(parsed(readUpTo(settings.values.source, 0, LONGEST_SETTINGS)).format);
  if (metadata[COMFY_METADATA] === undefined) return undefined;
  const layers = layersIn(metadata);
  const entry = isRecord(layers) ? layers[layer.prefix.slice(0, -1)] : undefined;
  return String((isRecord(entry) ? entry.format : entry) ?? "");
}
