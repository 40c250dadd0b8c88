/** An ONNX tensor's description, and its data in each of the places where that may be. */

import { chunksOf, retain, type Source, slice } from "../../bytes/source.js";
import { Spool } from "../../bytes/spool.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { quoted } from "../../support/text.js";
import { type Dtype, findDtype } from "../../tensor/dtypes.js";
import { isSize, product } from "../../tensor/shape.js";
import type { Extent, Wire } from "./wire.js";

/** The fields of TensorProto. */
const TENSOR = {
  dims: 1,
  type: 2,
  floats: 4,
  int32s: 5,
  int64s: 7,
  name: 8,
  raw: 9,
  doubles: 10,
  uint64s: 11,
  external: 13,
  location: 14,
};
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

function readEntry(wire: Wire, entry: Extent): [key: string, value: string] {
  const texts = ["", ""];
  for (const field of wire.fields(entry)) if (field.number <= 2) texts[field.number - 1] = wire.text(field);
  return [texts[0], texts[1]];
}

function externalOf(wire: Wire, name: string, entries: Partial<Record<string, string>>): External {
  const { location, offset = "0", length } = entries;
  const isNumeral = (text: string): boolean => /^\d{1,15}$/.test(text);
  if (!location || !isNumeral(offset) || !isNumeral(length ?? "0"))
    throw wire.damaged(`${quoted(name)} does not say where its external data lies`);
  return { location, offset: Number(offset), length: length === undefined ? undefined : Number(length) };
}

export function readTensor(wire: Wire, message: Extent): Tensor {
  const tensor: Tensor = { name: "", typeName: typeNameOf(0), shape: [], message };
  const entries: Partial<Record<string, string>> = {};
  let isExternal = false;
  for (const field of wire.fields(message)) {
    if (field.number === TENSOR.dims)
      wire.eachVarint(field, (size) => checkLimit(wire.source.label, LIMITS.axes, tensor.shape.push(size)));
    else if (field.number === TENSOR.type) tensor.typeName = typeNameOf(wire.integer(field));
    else if (field.number === TENSOR.name) tensor.name = wire.text(field);
    else if (field.number === TENSOR.raw) tensor.raw = field;
    else if (field.number === TENSOR.location) isExternal = wire.integer(field) === EXTERNAL;
    else if (field.number === TENSOR.external) {
      const [key, value] = readEntry(wire, field);
      if (["location", "offset", "length"].includes(key)) entries[key] = value;
    }
  }
  if (![...tensor.shape, product(tensor.shape)].every(isSize))
    throw wire.damaged(`the shape of ${quoted(tensor.name)} is impossible`);
  if (isExternal) tensor.external = externalOf(wire, tensor.name, entries);
  return tensor;
}

export function dtypeOf({ typeName }: Tensor): Dtype | undefined {
  return findDtype("name", typeName);
}

/** Narrow floats are kept as their bits among the int32s. */
function typedFieldOf({ kind, bytes }: Dtype): number {
  if (kind === "unsigned" && bytes >= 4) return TENSOR.uint64s;
  if (kind === "signed") return bytes === 8 ? TENSOR.int64s : TENSOR.int32s;
  if (bytes < 4) return TENSOR.int32s;
  return bytes === 4 ? TENSOR.floats : TENSOR.doubles;
}

/** Copies the numbers of every field of one number into a spool, side by side and `width` bytes each. */
function gatherField(wire: Wire, message: Extent, number: number, width: number | "fixed"): Source {
  const spool = new Spool(wire.source.label);
  const batchBytes = Math.min(8 * (message.end - message.start), 2 ** 16);
  const batch = Buffer.allocUnsafe(batchBytes + 8);
  let filled = 0;
  const flush = (): void => {
    spool.append(batch.subarray(0, filled));
    filled = 0;
  };
  const addVarint = (bytes: number): void => {
    batch.writeInt32LE(wire.low, filled);
    batch.writeInt32LE(wire.high, filled + 4);
    filled += bytes;
    if (filled >= batchBytes) flush();
  };
  try {
    for (const field of wire.fields(message)) {
      const bytes = field.end - field.start;
      if (field.number !== number) continue;
      if (width !== "fixed") {
        wire.eachVarint(field, () => addVarint(width));
        continue;
      }
      if (filled + bytes > batchBytes) flush();
      if (bytes <= batchBytes) filled += wire.bytes(bytes).copy(batch, filled);
      else for (const chunk of chunksOf(slice(wire.source, field.start, bytes))) spool.append(chunk);
    }
    flush();
    return spool.source();
  } catch (error) {
    spool.discard();
    throw error;
  }
}

function onlyField(wire: Wire, message: Extent, number: number): Extent | undefined {
  let only: Extent | undefined;
  for (const field of wire.fields(message)) {
    if (field.number === number && only) return undefined;
    if (field.number === number) only = field;
  }
  return only;
}

/** The little-endian bytes of a tensor whose data is in the model's own file. The caller releases the source. */
export function inlineData(wire: Wire, { raw, message, floatsField }: Tensor, dtype: Dtype): Source {
  const number = floatsField ?? typedFieldOf(dtype);
  const isFixed = floatsField !== undefined || number === TENSOR.floats || number === TENSOR.doubles;
  const inPlace = raw ?? (isFixed ? onlyField(wire, message, number) : undefined);
  if (!inPlace) return gatherField(wire, message, number, isFixed ? "fixed" : dtype.bytes);
  retain(wire.source);
  return slice(wire.source, inPlace.start, inPlace.end - inPlace.start);
}
