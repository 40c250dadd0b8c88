/** Tensors that JSON holds in a form that we do not decode: base64, bit patterns, or other files. */

import { type Node, skipped, unreadNode } from "./nodes.js";
import { declaresIntegers, type Encoded, type Fields } from "./record.js";

/** How long a text must be to pass for base64 by its looks alone. */
export const BASE64_SAMPLE = 128;

/** ONNX's, json-numpy's and Plotly's. */
const BASE64_KEYS = ["rawData", "raw_data", "__numpy__", "bdata"];
/** ONNX keeps 16-bit and 8-bit floats here, as bit patterns. */
const PATTERN_KEYS = ["int32Data", "int32_data"];
const INTEGER_KEYS = ["int64Data", "int64_data"];
const MANIFEST_KEY = "weightsManifest";
const ENCODED_KEYS = new Set([...BASE64_KEYS, ...PATTERN_KEYS, ...INTEGER_KEYS, MANIFEST_KEY]);
/** ONNX's integer, string and boolean types, by number and by name. */
const ONNX_NOT_FLOATING = /^([2-9]|1[23]|2[12]|U?INT\d+|STRING|BOOL)$/;

export function isEncodedKey(key: string): boolean {
  return ENCODED_KEYS.has(key);
}

/** A digest in hex and a gene's letters are in the same alphabet, but do not mix its cases. Zeros are all A. */
export function looksLikeBase64(sample: string): boolean {
  const data = sample.replace(/^data:application\\?\/octet-stream;base64,/, "");
  return (
    /^[A-Za-z0-9+/\\]+$/.test(data) &&
    (/^A+$/.test(data) || (/[A-Z]/.test(data) && /[a-z0-9+/]/.test(data) && /[G-Zg-z]/.test(data)))
  );
}

export function nodeOfEncoded({ key, bytes }: Encoded, fields: Fields): Node {
  if (key === MANIFEST_KEY) return unreadNode("TensorFlow.js manifest: scan its .bin files with --dtype");
  const onnxType = fields.texts.get("dataType") ?? fields.texts.get("data_type") ?? "";
  if (INTEGER_KEYS.includes(key) || ONNX_NOT_FLOATING.test(onnxType) || declaresIntegers(fields))
    return skipped("integers");
  return unreadNode(PATTERN_KEYS.includes(key) ? "bit patterns" : "base64 data", bytes);
}
