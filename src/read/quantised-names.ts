/** What libraries call the codes and the scales of a quantised weight. A leaf is what follows the layer's name. */

import { isRecord } from "../support/collections.js";
import { isInteger } from "../tensor/dtypes.js";
import type { Values } from "../tensor/values.js";
import { dotted } from "./reader.js";

const CODES = /(weight|packed|blocks|qdata|_data|W_q|codes|trellis|_proj)$/;
const SCALES =
  /scale|absmax|quant_map|quant_state|codebook|zero|g_idx|^(SCB|biases|weight_(shape|format|offset)|(weight\.)?(bitmask|row_offsets|shape)|meta|suh|svh)$/;

/** The layer's name, with its closing dot. bitsandbytes and quanto keep a weight's parts under the weight's own name. */
export function prefixOf(name: string): string {
  const weight = name.includes("weight.") ? `.${name}`.lastIndexOf(".weight.") : -1;
  return name.slice(0, weight >= 0 ? weight : name.lastIndexOf(".") + 1);
}

export function leafOf(name: string): string {
  return name.slice(prefixOf(name).length);
}

/** The values that a sparse weight keeps, which may be of any type. */
export function isSparseName(leaf: string): boolean {
  return leaf === "compressed" || leaf === "weight.compressed";
}

/** Whether a scheme keeps a sparse weight's values as they were. The name of one that has codes ends in their type. */
export function onlyPrunes(scheme: string): boolean {
  return / (sparse|2:4)$/.test(scheme);
}

/** Any matrix of FP8 may be codes. Integers are, under the names that weights have. */
export function looksLikeCodes(name: string, { dtype, shape }: Pick<Values, "dtype" | "shape">): boolean {
  if (shape.length < 2) return false;
  if (isInteger(dtype)) return dtype.bytes <= 4 && CODES.test(name);
  return dtype.bytes === 1 && dtype.format !== undefined;
}

/** Scales, and whatever else is stored only to decode a weight. */
export function isScaleName(leaf: string): boolean {
  return SCALES.test(leaf);
}

export function isActivationScale(leaf: string): boolean {
  return /^(scale_input|(.*_)?(input|output|activation)_(global_scale|scale|zero_point))$/.test(leaf);
}

/** Whether a tensor beside the codes at `codesLeaf` says something about their values, if it is none of the known parts. */
export function altersWeight(leaf: string, codesLeaf: string): boolean {
  if (isActivationScale(leaf) || /(bias|_shape|^[qkv]_(scale|zero_point)|^input_scale_ub)$/.test(leaf)) return false;
  const stem = codesLeaf.replace(/_(packed|blocks)$/, "");
  return leaf.startsWith(`${stem}_`) || (stem === "weight" && /scale|zero|offset|smooth/.test(leaf));
}

/** Where the scales of the schemes that we decode may be. */
export function scaleNamesOf(leaf: string): string[] {
  if (leaf.endsWith("blocks")) return [leaf.replace(/blocks$/, "scales")];
  if (leaf.endsWith("_packed")) return [leaf.replace(/packed$/, "scale")];
  return [`${leaf}_scale_inv`, `${leaf}_scale`, ...(leaf === "weight" ? ["scale_weight", "scale"] : [])];
}

/** The key of a file's metadata under which ComfyUI lists its quantised layers. */
export const COMFY_METADATA = "_quantization_metadata";

/** Undefined if the text is not a JSON object. */
export function comfySettings(text: unknown): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(String(text));
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

export function weightNameOf(codesName: string): string {
  if (!isSparseName(leafOf(codesName))) return codesName.replace(/(_packed|[_.]blocks)$/, "");
  // Early versions of compressed-tensors kept a sparse parameter's own name, and made biases sparse too.
  const layer = codesName.replace(/\.?compressed$/, "");
  return /(^|\.)(weight|bias)$/.test(layer) ? layer : dotted(layer, "weight");
}

/** The name of a scheme that we know and do not decode. `method` is what the model's config says. */
export function packedSchemeOf(
  leaf: string,
  layer: ReadonlyMap<string, { dtype: string; shape: number[] }>,
  method: unknown,
): string | undefined {
  const codes = layer.get(leaf);
  if (leaf === "qweight") {
    if (method === "gptq" || method === "awq") return method.toUpperCase();
    const scales = layer.get("scales");
    if (!scales) return "GPTQ or AWQ";
    // AWQ packs along the axis that its scales keep whole.
    return codes?.shape.at(-1) === scales.shape.at(-1) ? "GPTQ" : "AWQ";
  }
  if (leaf !== "weight") return undefined;
  if (layer.has("weight.absmax"))
    return `bitsandbytes ${layer.has("weight.quant_state.bitsandbytes__fp4") ? "FP4" : "NF4"}`;
  if (layer.has("SCB")) return "bitsandbytes INT8";
  return codes?.dtype === "U32" && layer.has("scales") ? "MLX" : undefined;
}
