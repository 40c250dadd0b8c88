/** NumPy's descriptions of an element type, such as `<f4`. */

import { BFLOAT16, type Dtype, elementBytes, findDtype, isInteger } from "../../tensor/dtypes.js";
import { isSize, product } from "../../tensor/shape.js";
import { type Skip, skip, unread } from "../skips.js";
import type { Literal } from "./python-literal.js";

export interface Element {
  /** Absent for a type that holds no plain numbers. */
  dtype?: Dtype;
  name: string;
  bytes: number;
  bigEndian?: boolean;
  /** Set for a compound type, such as a structured one, when no part of it is floating. */
  withoutFloats?: boolean;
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

function structured(fields: Literal[]): Element | undefined {
  let bytes = 0;
  let withoutFloats = true;
  for (const field of fields) {
    if (!Array.isArray(field)) return undefined;
    const element = parseDescr(field[1]);
    const shape = [field[2] ?? []].flat();
    if (!element || !shape.every(isSize)) return undefined;
    // One object field makes the whole array a pickle.
    if (element.name === "object") return element;
    bytes += element.bytes * product(shape);
    // A field without a name is padding.
    withoutFloats &&= field[0] === "" || holdsNoFloats(element);
  }
  return { name: "structured", bytes, withoutFloats };
}

/** Undefined when NumPy would not know the description either. */
export function parseDescr(descr: Literal | undefined): Element | undefined {
  if (Array.isArray(descr)) return structured(descr);
  if (typeof descr !== "string") return undefined;
  const code = descr.replace(/^[<>|=]/, "");
  // `g2` is from the bfloat16 package, and whole names from headers written by hand.
  const dtype = code === "g2" ? BFLOAT16 : (findDtype("npy", code) ?? findDtype("name", code));
  if (dtype) return { dtype, name: dtype.name, bytes: elementBytes(dtype), bigEndian: descr[0] === ">" };
  const [, kind, size] = /^([a-zA-Z])(\d*)(?:\[\w+\])?$/.exec(code) ?? [];
  if (!Object.hasOwn(OTHER_KINDS, kind) || ("fc".includes(kind) && !/^(12|16|24|32)$/.test(size))) return undefined;
  return { name: OTHER_KINDS[kind], bytes: Number(size) * (kind === "U" ? 4 : 1) };
}

export function holdsNoFloats(element: Element | undefined): boolean {
  if (!element) return false;
  const { dtype, name, withoutFloats } = element;
  if (dtype) return dtype.kind === "bool" || isInteger(dtype);
  return withoutFloats ?? /^(string|datetime|timedelta|u?int\d)$/.test(name);
}

/** For an element type without a dtype. */
export function skipOfElement(element: Element, bytes?: number): Skip {
  return holdsNoFloats(element) ? skip("not-floating", element.name) : unread(element.name, bytes);
}
