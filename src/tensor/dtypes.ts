/** The types that values are stored in, and what each container calls them. */

import type { Cast } from "../numerics/casts.js";
import {
  BF16,
  type Format,
  FP8_E4M3,
  FP8_E4M3FNUZ,
  FP8_E5M2,
  FP8_E5M2FNUZ,
  FP16,
  FP32,
  namedFormat,
} from "../numerics/formats.js";
import { InputError } from "../support/errors.js";
import { didYouMean } from "../support/suggestions.js";
import { quoted } from "../support/text.js";

export interface Dtype {
  /** As NumPy, ml_dtypes and PyTorch name it. */
  name: string;
  kind: "float" | "complex" | "signed" | "unsigned" | "bool" | "void";
  /** The size of one number. A complex element is two numbers. */
  bytes: number;
  format?: Format;
  /** NumPy's kind and size, without the byte order. */
  npy?: string;
  safetensors?: string;
  /** The X in `torch.XStorage`. */
  storage?: string;
}

export const FLOAT64: Dtype = {
  name: "float64",
  kind: "float",
  bytes: 8,
  npy: "f8",
  safetensors: "F64",
  storage: "Double",
};
export const FLOAT32: Dtype = {
  name: "float32",
  kind: "float",
  bytes: 4,
  format: FP32,
  npy: "f4",
  safetensors: "F32",
  storage: "Float",
};
export const BFLOAT16: Dtype = {
  name: "bfloat16",
  kind: "float",
  bytes: 2,
  format: BF16,
  safetensors: "BF16",
  storage: "BFloat16",
};
export const E8M0: Dtype = { name: "float8_e8m0fnu", kind: "float", bytes: 1, safetensors: "F8_E8M0" };

const DTYPES: readonly Dtype[] = [
  FLOAT64,
  FLOAT32,
  BFLOAT16,
  { name: "float16", kind: "float", bytes: 2, format: FP16, npy: "f2", safetensors: "F16", storage: "Half" },
  { name: "float8_e4m3fn", kind: "float", bytes: 1, format: FP8_E4M3, safetensors: "F8_E4M3" },
  { name: "float8_e5m2", kind: "float", bytes: 1, format: FP8_E5M2, npy: "f1", safetensors: "F8_E5M2" },
  { name: "float8_e4m3fnuz", kind: "float", bytes: 1, format: FP8_E4M3FNUZ, safetensors: "F8_E4M3FNUZ" },
  { name: "float8_e5m2fnuz", kind: "float", bytes: 1, format: FP8_E5M2FNUZ, safetensors: "F8_E5M2FNUZ" },
  E8M0,
  { name: "complex128", kind: "complex", bytes: 8, npy: "c16", storage: "ComplexDouble" },
  {
    name: "complex64",
    kind: "complex",
    bytes: 4,
    format: FP32,
    npy: "c8",
    safetensors: "C64",
    storage: "ComplexFloat",
  },
  { name: "complex32", kind: "complex", bytes: 2, format: FP16 },
  { name: "int64", kind: "signed", bytes: 8, npy: "i8", safetensors: "I64", storage: "Long" },
  { name: "int32", kind: "signed", bytes: 4, npy: "i4", safetensors: "I32", storage: "Int" },
  { name: "int16", kind: "signed", bytes: 2, npy: "i2", safetensors: "I16", storage: "Short" },
  { name: "int8", kind: "signed", bytes: 1, npy: "i1", safetensors: "I8", storage: "Char" },
  { name: "uint64", kind: "unsigned", bytes: 8, npy: "u8", safetensors: "U64" },
  { name: "uint32", kind: "unsigned", bytes: 4, npy: "u4", safetensors: "U32" },
  { name: "uint16", kind: "unsigned", bytes: 2, npy: "u2", safetensors: "U16" },
  { name: "uint8", kind: "unsigned", bytes: 1, npy: "u1", safetensors: "U8", storage: "Byte" },
  { name: "bool", kind: "bool", bytes: 1, npy: "b1", safetensors: "BOOL", storage: "Bool" },
  ...[1, 2, 4, 8].map((bytes): Dtype => ({ name: `void${bytes * 8}`, kind: "void", bytes, npy: `V${bytes}` })),
];

export function findDtype(field: "name" | "npy" | "safetensors" | "storage", text: string): Dtype | undefined {
  return DTYPES.find((dtype) => dtype[field] === text);
}

/** The dtype that stores a format's values packed, if there is one. */
function dtypeOfFormat({ name }: Format): Dtype | undefined {
  return DTYPES.find(({ kind, format }) => kind === "float" && format?.name === name);
}

export function isFloating({ kind }: Dtype): boolean {
  return kind === "float" || kind === "complex";
}

/** Whether float32 holds every value of the type. */
export function fitsFloat32({ bytes, format }: Dtype): boolean {
  return bytes <= 2 || format !== undefined;
}

export function isInteger({ kind }: Dtype): boolean {
  return kind === "signed" || kind === "unsigned";
}

export function numbersPerElement({ kind }: Dtype): number {
  return kind === "complex" ? 2 : 1;
}

export function elementBytes(dtype: Dtype): number {
  return dtype.bytes * numbersPerElement(dtype);
}

function dtypeNamed(name: string): Dtype | undefined {
  if (["f64", "fp64", "double"].includes(name)) return FLOAT64;
  const format = namedFormat(name);
  if (!format) return findDtype("name", name);
  // TF32 is stored as float32.
  return format.storageBits === 32 ? FLOAT32 : dtypeOfFormat(format);
}

/** Reads the value of `--dtype`: a dtype's name, or a format's. */
export function parseDtype(text: string): Dtype {
  const name = text.toLowerCase().replace(/^(torch|np|numpy|jnp)\./, "");
  const dtype = dtypeNamed(name);
  if (dtype && isFloating(dtype)) return dtype;
  const names = DTYPES.filter(isFloating).map((known) => known.name);
  throw new InputError(
    `unknown --dtype ${quoted(text)}.${didYouMean(name, names)}\nThe types are ${names.join(", ")}.`,
  );
}

export function isSixteenBit(name: string): boolean {
  return name === "float16" || name === "bfloat16";
}

/** A cast with no storage type of its own is written as float32. */
export function writtenDtype({ format, scaling }: Cast): Dtype {
  return (scaling ? undefined : dtypeOfFormat(format)) ?? FLOAT32;
}
