/** Which HDF5 datasets we can read, and as what. */

import type { Metadata } from "h5wasm";
import { clipped } from "../../support/text.js";
import { BFLOAT16, type Dtype, findDtype } from "../../tensor/dtypes.js";
import { type Skip, skip, unread } from "../skips.js";
import type { Dataset } from "./thread.js";

/** H5T_class_t */
const CLASS = { integer: 0, float: 1, text: 3, opaque: 5, complex: 11 };
/** Deflate, shuffle, Fletcher-32, szip, N-bit and scale-offset. Any other is a plugin. */
const LAST_BUILT_IN_FILTER = 6;

function holdsFloats({ type, compound_type, array_type, vlen_type }: Metadata): boolean {
  const inner = [...(compound_type?.members ?? []), array_type, vlen_type];
  return type === CLASS.float || type === CLASS.complex || inner.some((entry) => entry && holdsFloats(entry));
}

/** h5py saves a complex number as a record of "r" and "i". */
function isComplex({ type, size, littleEndian, compound_type }: Metadata): boolean {
  const parts = compound_type?.members ?? [];
  const isPart = (name: string, index: number): boolean =>
    parts[index].name === name && parts[index].type === CLASS.float && parts[index].offset === (index * size) / 2;
  return littleEndian && (type === CLASS.complex || (parts.length === 2 && ["r", "i"].every(isPart)));
}

function isBoolean({ size, enum_type }: Metadata): boolean {
  return size === 1 && Object.keys(enum_type?.members ?? {}).join() === "FALSE,TRUE";
}

function dtypeOf({ metadata, hasDtypeAttribute }: Dataset, halves: string[]): Dtype | undefined {
  const { type, size, signed } = metadata;
  if (type === CLASS.integer) return findDtype("npy", `${signed ? "i" : "u"}${size}`);
  if (type === CLASS.opaque) return hasDtypeAttribute && size === 2 ? BFLOAT16 : findDtype("npy", `V${size}`);
  if (isBoolean(metadata)) return findDtype("name", "bool");
  if (isComplex(metadata)) return findDtype("npy", `c${size}`);
  if (type !== CLASS.float || size === 1) return undefined;
  if (size !== 2) return findDtype("npy", `f${size}`);
  return halves.length > 1 ? undefined : findDtype("name", halves[0] ?? "float16");
}

function whyUntyped(metadata: Metadata): Skip {
  const { type, size, total_size: count } = metadata;
  if (!holdsFloats(metadata)) return skip("not-floating", type === CLASS.text ? "text" : "no floating-point values");
  if (type !== CLASS.float) return unread("floats inside records or lists", size * count);
  if (size === 2) return unread("16-bit floats, in a file that has both float16 and bfloat16", size * count);
  return unread(size > 8 ? "long double" : `${8 * size}-bit floats`, size * count);
}

/** What stands in the way of integers does not make them unread. */
export function passOver(dtype: Dtype, why: string, bytes?: number): Skip {
  return ["signed", "unsigned", "bool"].includes(dtype.kind) ? skip("not-floating", dtype.name) : unread(why, bytes);
}

export function classify(dataset: Dataset, halves: string[]): Dtype | Skip {
  const { metadata } = dataset;
  if (!metadata.shape) return skip("not-floating", "no data");
  const dtype = dtypeOf(dataset, halves);
  if (!dtype) return whyUntyped(metadata);
  // The library would give fill values for the files that it cannot open.
  if (metadata.virtual_sources) return passOver(dtype, "virtual dataset");
  const plugin = dataset.filters.find(({ id }) => id > LAST_BUILT_IN_FILTER);
  return plugin ? passOver(dtype, `compressed with ${clipped(plugin.name, 30) || `filter ${plugin.id}`}`) : dtype;
}
