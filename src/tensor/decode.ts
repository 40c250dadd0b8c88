/** Stored numbers as JavaScript numbers. */

import { decode } from "../numerics/codes.js";
import { powerOfTwo } from "../numerics/powers.js";
import { type Dtype, isInteger } from "./dtypes.js";

const tables = new Map<string, Float32Array>();

function valueOfCode(code: number, { kind, bytes, format }: Dtype): number {
  if (format) return decode(code, format);
  // E8M0, the type of MX scales, is a bare exponent.
  if (kind === "float") return code === 0xff ? NaN : powerOfTwo(code - 127);
  return kind === "signed" && code >= 2 ** (8 * bytes - 1) ? code - 2 ** (8 * bytes) : code;
}

/** The value of each bit pattern of an 8-bit or 16-bit dtype. Float32 holds them all exactly. */
export function valueTable(dtype: Dtype): Float32Array {
  let table = tables.get(dtype.name);
  if (!table) {
    table = new Float32Array(2 ** (8 * dtype.bytes));
    for (let code = 0; code < table.length; code++) table[code] = valueOfCode(code, dtype);
    tables.set(dtype.name, table);
  }
  return table;
}

/** Decodes aligned little-endian bytes. An integer past 2^53 becomes the nearest float64. */
export function decodeInto(stored: Uint8Array, dtype: Dtype, into: Float64Array | Float32Array): void {
  const { buffer, byteOffset } = stored;
  const { kind, bytes } = dtype;
  const count = stored.length / bytes;
  if (bytes <= 2) {
    const table = valueTable(dtype);
    const codes = bytes === 2 ? new Uint16Array(buffer, byteOffset, count) : stored;
    for (let index = 0; index < count; index++) into[index] = table[codes[index]];
  } else if (bytes === 4) {
    const IntegerView = kind === "signed" ? Int32Array : Uint32Array;
    const View = isInteger(dtype) ? IntegerView : Float32Array;
    into.set(new View(buffer as ArrayBuffer, byteOffset, count));
  } else if (isInteger(dtype)) {
    const integers = new (kind === "signed" ? BigInt64Array : BigUint64Array)(buffer as ArrayBuffer, byteOffset, count);
    for (let index = 0; index < count; index++) into[index] = Number(integers[index]);
  } else {
    into.set(new Float64Array(buffer, byteOffset, count));
  }
}
