/** NumPy's descriptions of an element type, such as `<f4`. */

import { LIMITS } from "../../support/limits.js";
import { BFLOAT16, type Dtype, elementBytes, findDtype, isInteger } from "../../tensor/dtypes.js";
import { isSize, product } from "../../tensor/shape.js";
import { type Skip, skip, unread } from "../skips.js";

export interface Element {
  /** Absent for a type that holds no plain numbers. */
  dtype?: Dtype;
  name: string;
  bytes: number;
  bigEndian?: boolean;
  /** Set when no part of it is floating. */
  withoutFloats?: boolean;
  /** Its data is a pickle. */
  isObject?: boolean;
}

const OTHER_KINDS: Record<string, string> = {
  S: "string",
  a: "string",
  U: "string",
  M: "datetime",
  m: "timedelta",
  V: "void",
  O: "object",
  f: "long double",
  c: "complex long double",
};

function structured(fields: unknown[], depth: number): Element | undefined {
  let bytes = 0;
  let withoutFloats = true;
  for (const field of fields) {
    if (!Array.isArray(field)) return undefined;
    const element = parseDescr(field[1], depth + 1);
    const shape = [field[2] ?? []].flat();
    if (!element || !shape.every(isSize)) return undefined;
    // One object field makes the whole array a pickle.
    if (element.isObject) return element;
    bytes += element.bytes * product(shape);
    // A field without a name is padding.
    withoutFloats &&= field[0] === "" || element.withoutFloats === true;
  }
  return { name: "structured", bytes, withoutFloats };
}

/** Undefined when NumPy would not know the description either. */
export function parseDescr(descr: unknown, depth = 0): Element | undefined {
  if (Array.isArray(descr)) return depth < LIMITS.nesting.most ? structured(descr, depth) : undefined;
  if (typeof descr !== "string") return undefined;
  const code = descr.replace(/^[<>|=]/, "");
  // `g2` is from the bfloat16 package, and whole names from headers written by hand.
  const dtype = code === "g2" ? BFLOAT16 : (findDtype("npy", code) ?? findDtype("name", code));
  if (dtype) {
    const withoutFloats = dtype.kind === "bool" || isInteger(dtype);
    return { dtype, name: dtype.name, bytes: elementBytes(dtype), bigEndian: descr[0] === ">", withoutFloats };
  }
  const [, kind, size] = /^([a-zA-Z])(\d*)(?:\[\w+\])?$/.exec(code) ?? [];
  if (!Object.hasOwn(OTHER_KINDS, kind) || ("fc".includes(kind) && !/^(12|16|24|32)$/.test(size))) return undefined;
  const bytes = Number(size) * (kind === "U" ? 4 : 1);
  return { name: OTHER_KINDS[kind], bytes, withoutFloats: "SaUMm".includes(kind), isObject: kind === "O" };
}

/** For an element type without a dtype. */
export function skipOfElement(element: Element, bytes?: number): Skip {
  return element.withoutFloats ? skip("not-floating", element.name) : unread(element.name, bytes);
}
