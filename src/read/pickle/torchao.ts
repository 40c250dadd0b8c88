/** The torchao subclasses that hold one code in each byte, with a scale and perhaps a zero point for each block. */

import type { Dense } from "../../tensor/dense.js";
import { FLOAT32, isFloating } from "../../tensor/dtypes.js";
import { SCALED, type Scaled } from "../../tensor/packed/scaled.js";
import { product, sameShape } from "../../tensor/shape.js";
import { Global, lastPart, type PyObject, sizesOf } from "./objects.js";
import { bareTensor, outlineOf, type Wrapper } from "./subclasses.js";

const AFFINE = /^torchao\..*\.(Float8Tensor|Int8Tensor|IntxUnpackedToInt8Tensor)$/;

export interface Affine {
  shape: number[];
  block: Scaled["block"];
  /** What the codes are called in the scheme's name, for integers that are narrower than their bytes. */
  codeType?: string;
  /** The codes, the scales, and the zero points if there are any. */
  parts: { attribute: string; tensor: PyObject }[];
}

/** Undefined for any other subclass, and for blocks that are not tiles of the last two axes. */
export function affineOf({ type, shape, attributes }: Wrapper): Affine | undefined {
  const block = sizesOf(attributes.get("block_size"));
  if (!AFFINE.test(type) || shape.length < 2 || product(shape) === 0 || block?.length !== shape.length)
    return undefined;
  if (block.includes(0) || block.slice(0, -2).some((size) => size !== 1)) return undefined;
  // With this, the weight is only right for inputs that were multiplied by it.
  if (attributes.get("act_pre_scale")) return undefined;
  const blocks = product(shape.map((size, axis) => Math.ceil(size / block[axis])));
  const parts: Affine["parts"] = [];
  for (const attribute of ["qdata", "scale", "zero_point"]) {
    const value = attributes.get(attribute);
    if (attribute === "zero_point" && !value) continue;
    const tensor = bareTensor(value);
    const stored = outlineOf(value)?.shape;
    if (!tensor || !stored || !lastPart(tensor.type).startsWith("_rebuild_tensor")) return undefined;
    const fits = attribute === "qdata" ? sameShape(stored, shape) : product(stored) === blocks;
    if (!fits) return undefined;
    parts.push({ attribute, tensor });
  }
  const [rows, columns] = block.slice(-2);
  const target = attributes.get("target_dtype");
  return {
    shape,
    block: { rows, columns },
    codeType: target instanceof Global ? lastPart(target.name) : undefined,
    parts,
  };
}

/** `opened` has the values of each part. Undefined if they are not of the types, or in the order, that decoding needs. */
export function scaledOf({ shape, block, codeType, parts }: Affine, opened: Dense[], name: string): Scaled | undefined {
  const [codes, scales, zeros] = opened;
  const { format } = codes.dtype;
  const isCodes = codes.dtype.bytes === 1 && (format !== undefined || codes.dtype.kind === "signed");
  const isReal = opened.every(({ dtype }) => dtype.kind !== "complex");
  if (!isCodes || !isReal || codes.strides || codes.negated || !isFloating(scales.dtype)) return undefined;
  return {
    encoding: SCALED,
    dtype: FLOAT32,
    shape,
    scheme: `torchao ${format ? "FP8" : (codeType ?? "int8").toUpperCase()}`,
    parts: opened.map((values, index) => ({ name: `${name}.${parts[index].attribute}`, values })),
    element: { bits: 8, meaning: format ?? "signed" },
    codes,
    block,
    scales,
    zeros: zeros && { values: zeros, packed: false },
  };
}
