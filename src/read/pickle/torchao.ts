/** The torchao subclasses that hold one code in each byte, with a scale and perhaps a zero point for each block. */

import type { Dense } from "../../tensor/dense.js";
import { FLOAT32, isFloating } from "../../tensor/dtypes.js";
import { SCALED, type Scaled } from "../../tensor/packed/scaled.js";
import { product, sameShape } from "../../tensor/shape.js";
import type { Entry } from "../reader.js";
import { lastPart, nameOf, type PyObject, sizesOf } from "./objects.js";
import { bareTensor, outlineOf, type Wrapper } from "./subclasses.js";

const AFFINE = /^torchao\..*\.(Float8Tensor|Int8Tensor|IntxUnpackedToInt8Tensor)$/;

/** Gives nothing if the parts are not of the types, or in the order, that decoding needs. */
type Decoder = (name: string, open: (tensor: PyObject, name: string) => Promise<Entry>) => Promise<Scaled | undefined>;

/** Undefined for any other subclass, and for blocks that are not tiles of the last two axes. */
export function decoderOf({ type, shape, attributes }: Wrapper): Decoder | undefined {
  const sizes = sizesOf(attributes.get("block_size"));
  if (!AFFINE.test(type) || shape.length < 2 || product(shape) === 0 || sizes?.length !== shape.length)
    return undefined;
  if (sizes.includes(0) || sizes.slice(0, -2).some((size) => size !== 1)) return undefined;
  // With this, the weight is only right for inputs that were multiplied by it.
  if (attributes.get("act_pre_scale")) return undefined;
  const blocks = product(shape.map((size, axis) => Math.ceil(size / sizes[axis])));
  const tensors = new Map<string, PyObject>();
  for (const attribute of ["qdata", "scale", "zero_point"]) {
    const value = attributes.get(attribute);
    if (attribute === "zero_point" && !value) continue;
    const tensor = bareTensor(value);
    const stored = outlineOf(value)?.shape;
    if (!tensor || !stored || !lastPart(tensor.type).startsWith("_rebuild_tensor")) return undefined;
    const fits = attribute === "qdata" ? sameShape(stored, shape) : product(stored) === blocks;
    if (!fits) return undefined;
    tensors.set(attribute, tensor);
  }
  const [rows, columns] = sizes.slice(-2);
  const block = { rows, columns };
  // Integers may be narrower than their bytes.
  const integerType = nameOf(attributes.get("target_dtype")) ?? "int8";

  return async (name, open) => {
    const parts: { name: string; values: Dense }[] = [];
    for (const [attribute, tensor] of tensors) {
      const { values } = await open(tensor, name);
      if (!values || values.encoding || values.dtype.kind === "complex") return undefined;
      parts.push({ name: `${name}.${attribute}`, values });
    }
    const [codes, scales, zeros] = parts.map(({ values }) => values);
    const { format } = codes.dtype;
    const isCodes = codes.dtype.bytes === 1 && (format !== undefined || codes.dtype.kind === "signed");
    if (!isCodes || codes.strides || codes.negated || !isFloating(scales.dtype)) return undefined;
    return {
      encoding: SCALED,
      dtype: FLOAT32,
      shape,
      scheme: `torchao ${format ? "FP8" : integerType.toUpperCase()}`,
      parts,
      element: { bits: 8, meaning: format ?? "signed" },
      codes,
      block,
      scales,
      zeros: zeros && { values: zeros, packed: false },
    };
  };
}
