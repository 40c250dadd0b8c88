/** NumPy's arrays and scalars inside a pickle. */
import { readNumbers } from "../../tensor/decode.js";
import { isInteger } from "../../tensor/dtypes.js";
import { type Element, parseDescr } from "../numpy/descr.js";
import { plainBytes } from "./byte-strings.js";
import { Float, lastPart, type Pickled, PyObject, sizesOf, textOf } from "./objects.js";

/** A field is undefined where the pickle is damaged. */
export interface PickledArray {
  element?: Element;
  shape?: number[];
  fortranOrder: boolean;
  /** Bytes or, for an object array, a list of the items. */
  data?: Pickled;
}

function isNumpy({ type }: PyObject, name: string): boolean {
  return type.startsWith("numpy.") && lastPart(type) === name;
}

function elementOf(dtype: Pickled | undefined): Element | undefined {
  if (!(dtype instanceof PyObject)) return undefined;
  const [, byteOrder, , fieldNames] = Array.isArray(dtype.state) ? dtype.state : [];
  const [code] = dtype.args;
  if (fieldNames) return { name: "structured", bytes: 0 };
  // ml_dtypes passes its class where NumPy passes a code.
  const descr = textOf(code) ?? (typeof code === "object" && code && "name" in code ? lastPart(code.name) : undefined);
  if (descr === undefined) return { name: "unknown dtype", bytes: 0 };
  return parseDescr(`${textOf(byteOrder) ?? ""}${descr}`) ?? { name: descr, bytes: 0 };
}

export function numpyArray(object: PyObject): PickledArray | undefined {
  if (isNumpy(object, "_frombuffer")) {
    const [data, dtype, shape, order] = object.args;
    return { element: elementOf(dtype), shape: sizesOf(shape), fortranOrder: textOf(order) === "F", data };
  }
  if (!isNumpy(object, "_reconstruct") && !isNumpy(object, "_mareconstruct")) return undefined;
  const [, shape, dtype, fortranOrder, data] = Array.isArray(object.state) ? object.state : [];
  const element = isNumpy(object, "_reconstruct") ? elementOf(dtype) : { name: "masked array", bytes: 0 };
  return { element, shape: sizesOf(shape), fortranOrder: Boolean(fortranOrder), data };
}

export function numpyScalar(object: PyObject): number | Float | undefined {
  if (!isNumpy(object, "scalar")) return undefined;
  const { dtype, bigEndian } = elementOf(object.args[0]) ?? {};
  const source = plainBytes(object.args[1], "a NumPy scalar");
  if (!dtype || source?.size !== dtype.bytes || !(dtype.kind === "float" || isInteger(dtype))) return undefined;
  const [value] = readNumbers({ dtype, shape: [], source, bigEndian }, 0, new Float64Array(1));
  return dtype.kind === "float" ? new Float(value) : value;
}
