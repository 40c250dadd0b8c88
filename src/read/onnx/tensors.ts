/** An ONNX tensor's description. */

import { LIMITS } from "../../support/limits.js";
import { quoted } from "../../support/text.js";
import { denseBytes } from "../../tensor/dense.js";
import { type Dtype, findDtype } from "../../tensor/dtypes.js";
import type { Extent, Wire } from "./wire.js";

/** The fields of TensorProto, and those of them that are lists of values. */
const TENSOR = { dims: 1, type: 2, name: 8, raw: 9, external: 13, location: 14 };
export const LISTS = { floats: 4, int32s: 5, int64s: 7, doubles: 10, uint64s: 11 };
const EXTERNAL = 1;

/** TensorProto.DataType, in order. */
const TYPE_NAMES = [
  "undefined float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 complex64 complex128",
  "bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz uint4 int4 float4_e2m1 float8_e8m0fnu uint2 int2",
].flatMap((line) => line.split(" "));

export function typeNameOf(number: number): string {
  return TYPE_NAMES[number] ?? `type ${number}`;
}

export interface External {
  location: string;
  offset: number;
  /** Absent when neither the model nor the type tells it. */
  length?: number;
}

export interface Tensor {
  name: string;
  typeName: string;
  shape: number[];
  message: Extent;
  /** Set for the floats of an attribute: the field of `message` that holds them. */
  floatsField?: number;
  raw?: Extent;
  external?: External;
  /** Set when this holds only the values of a sparse tensor. */
  sparse?: boolean;
}

function externalOf(wire: Wire, tensor: Tensor, entries: Partial<Record<string, string>>): External {
  const { location, offset = "0", length } = entries;
  const isNumeral = (text: string): boolean => /^\d{1,15}$/.test(text);
  if (!location || !isNumeral(offset) || !isNumeral(length ?? "0"))
    throw wire.damaged(`${quoted(tensor.name)} does not say where its external data lies`);
  const dtype = dtypeOf(tensor);
  const needed = dtype && denseBytes({ dtype, shape: tensor.shape });
  return { location, offset: Number(offset), length: length === undefined ? needed : Number(length) };
}

export function readTensor(wire: Wire, message: Extent): Tensor {
  const tensor: Tensor = { name: "", typeName: typeNameOf(0), shape: [], message };
  const entries: Partial<Record<string, string>> = {};
  let isExternal = false;
  const addAxis = (size: number): void => wire.limit(LIMITS.axes, tensor.shape.push(size));
  for (const field of wire.fields(message)) {
    const { number } = field;
    if (number === TENSOR.dims) wire.eachVarint(field, addAxis);
    else if (number === TENSOR.type) tensor.typeName = typeNameOf(wire.integer(field));
    else if (number === TENSOR.name) tensor.name = wire.text(field);
    else if (number === TENSOR.raw) tensor.raw = field;
    else if (number === TENSOR.location) isExternal = wire.integer(field) === EXTERNAL;
    else if (number === TENSOR.external) {
      const [key, value] = [1, 2].map((part) => {
        const [text] = wire.fieldsNumbered(field, part);
        return text ? wire.text(text) : "";
      });
      if (["location", "offset", "length"].includes(key)) entries[key] = value;
    }
  }
  wire.checkShape(tensor.name, tensor.shape);
  if (isExternal) tensor.external = externalOf(wire, tensor, entries);
  return tensor;
}

export function dtypeOf({ typeName }: Tensor): Dtype | undefined {
  return findDtype("name", typeName);
}
