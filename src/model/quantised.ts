/** What libraries call the codes and the scales of a quantised weight. A leaf is what follows the layer's name. */

import { isRecord } from "../support/collections.js";
import { type Dtype, isInteger } from "../tensor/dtypes.js";
import { matching } from "./words.js";

/** The names under which a matrix of integers is a weight's codes. */
const isCodesName = matching(
  /(weight|packed)$/, // Nearly all, and compressed-tensors
  /(blocks|_proj)$/, // gpt-oss, and fused experts
  /(qdata|_data)$/, // torchao, quanto
  /(W_q|codes|trellis)$/, // HQQ, AQLM, EXL3
);
/** Scales, and whatever else is stored only to decode a weight. */
export const isScaleName = matching(
  /scale|zero|g_idx|codebook/, // Nearly all
  /absmax|quant_map|quant_state|^(SCB|weight_format)$/, // bitsandbytes
  /^(weight_shape|(weight\.)?(bitmask|row_offsets|shape)|meta)$/, // compressed-tensors
  /^(biases|weight_offset|suh|svh)$/, // MLX, msModelSlim, EXL3
);
/** Those of them that no learned parameter is called: of compressed-tensors, DeepSeek, ComfyUI and bitsandbytes. */
const SURE_SCALES = /^(weight_scale(_inv)?|scale_weight|weight\.absmax|SCB|(weight\.)?bitmask)$/;
/** GPTQ's, AWQ's and compressed-tensors' codes, which are never values. */
const SURE_CODES = /^(qweight|weight_packed)$/;

/** The parts of compressed-tensors' tiled formats. */
export const LUT_PARTS = { codes: "weight_packed", entries: "weight_codebook", scales: "weight_scale" };
export const MARLIN_PARTS = { codes: "weight_packed", scales: "scale_packed", places: "meta" };

/** A layer's settings, and the tensor that marks a file as scaled. */
export const COMFY_PARTS = { settings: "comfy_quant", marker: "scaled_fp8" };
/** The key of a file's metadata under which ComfyUI lists its quantised layers. */
export const COMFY_METADATA = "_quantization_metadata";

/** The schemes, as reports have them, that keep a sparse weight's values as they were. */
export const PRUNING = { unstructured: "compressed-tensors sparse", twoOfFour: "compressed-tensors 2:4" };

/** A tensor as it is known before it is opened. */
export interface Listed {
  name: string;
  /** Absent for a type that we do not know. */
  dtype?: Dtype;
  shape: number[];
}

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

export function onlyPrunes(scheme: string): boolean {
  return Object.values(PRUNING).includes(scheme);
}

/** Any matrix of FP8 may be codes. Integers are, under the names that weights have. */
export function looksLikeCodes({ name, dtype, shape }: Listed): boolean {
  if (!dtype || shape.length < 2) return false;
  if (isInteger(dtype)) return dtype.bytes <= 4 && isCodesName(name);
  return dtype.bytes === 1 && dtype.format !== undefined;
}

export function mayBePart(tensor: Listed): boolean {
  const leaf = leafOf(tensor.name);
  return isScaleName(leaf) || isSparseName(leaf) || looksLikeCodes(tensor);
}

/** Whether decoding a weight in the same layer may need it. */
export function isPartName(leaf: string): boolean {
  return isScaleName(leaf) || leaf.endsWith("_shape") || leaf === COMFY_PARTS.settings;
}

/** What a tensor is without a look at the rest of its layer. "packed" codes cannot be values. */
export function partByItself({ name, dtype, shape }: Listed): "packed" | "codes" | "scales" | undefined {
  const leaf = leafOf(name);
  if (SURE_SCALES.test(leaf)) return "scales";
  if (isSparseName(leaf)) return "codes";
  if (!leaf.includes("weight") || !looksLikeCodes({ name: leaf, dtype, shape })) return undefined;
  return SURE_CODES.test(leaf) ? "packed" : "codes";
}

export const isActivationScale = matching(
  /^(scale_input|(.*_)?(input|output|activation)_(global_scale|scale|zero_point))$/,
);

/** Whether a tensor beside the codes at `codesLeaf` says something about their values, if it is none of the known parts. */
export function altersWeight(leaf: string, codesLeaf: string): boolean {
  if (isActivationScale(leaf) || /(bias|_shape|^[qkv]_(scale|zero_point)|^input_scale_ub)$/.test(leaf)) return false;
  const stem = codesLeaf.replace(/_(packed|blocks)$/, "");
  return leaf.startsWith(`${stem}_`) || (stem === "weight" && /scale|zero|offset|smooth/.test(leaf));
}

/** Codes that share their bytes are gpt-oss's "blocks", or compressed-tensors' "packed". */
export function packingOf(leaf: string): "blocks" | "packed" | undefined {
  if (leaf.endsWith("blocks")) return "blocks";
  return leaf.endsWith("_packed") ? "packed" : undefined;
}

/** Where the scales of the schemes that we decode may be, each with the library that only it comes from. */
export function scaleNamesOf(leaf: string): [leaf: string, library?: "deepseek" | "comfy"][] {
  if (packingOf(leaf) === "blocks") return [[leaf.replace(/blocks$/, "scales")]];
  if (packingOf(leaf) === "packed") return [[partName(leaf, "scale")]];
  if (leaf !== "weight") return [[`${leaf}_scale_inv`, "deepseek"], [`${leaf}_scale`]];
  return [["weight_scale_inv", "deepseek"], ["weight_scale"], ["scale_weight", "comfy"], ["scale", "deepseek"]];
}

/** The leaf of a part beside the codes at `leaf`: `weight_zero_point` for "zero_point". */
export function partName(leaf: string, role: string): string {
  return isSparseName(leaf) ? leaf.replace(/compressed$/, role) : `${leaf.replace(/_packed$/, "")}_${role}`;
}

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
  return /(^|\.)(weight|bias)$/.test(layer) ? layer : codesName.replace(/compressed$/, "weight");
}

/** The name of a scheme that we know and do not decode. `method` is what the model's config says. */
export function packedSchemeOf(leaf: string, layer: ReadonlyMap<string, Listed>, method?: unknown): string | undefined {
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
  return codes?.dtype?.name === "uint32" && layer.has("scales") ? "MLX" : undefined;
}

/** In the containers whose weights we do not decode, a matrix of integers under such a name is codes. */
export const CODES_IN = {
  flax: /(^|\.)(kernel|embedding|qvalue)$/,
  /** Keras 3 numbers a layer's variables. */
  keras: /\.vars\.\d+$/,
  /** For one that a node casts to floats. */
  onnx: /quant|weight/i,
};

/** As ONNX Runtime's quantiser names them. */
export const isOnnxZeroPoint = matching(/zero_?point|[_.]zp$/i);

/** What a weight that keeps the name of its packed codes would be called once decoded. */
export function decodedNameOf(name: string): string {
  return SURE_CODES.test(leafOf(name)) ? `${prefixOf(name)}weight` : name;
}

/** How a report's `quantised` starts for gpt-oss's scheme. */
export const GPT_OSS = "gpt-oss";

/** gpt-oss stores its experts as (experts, out, in), and transformers wants a plain tensor's last two axes swapped. */
export function hasSwappedAxes(name: string, scheme = ""): boolean {
  return scheme.startsWith(GPT_OSS) && name.endsWith("_proj");
}
