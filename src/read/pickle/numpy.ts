/** NumPy's arrays and scalars inside a pickle. */

import { LIMITS } from "../../support/limits.js";
import { isInteger } from "../../tensor/dtypes.js";
import { fortranStrides, product, unusualStrides } from "../../tensor/shape.js";
import { readNumbers } from "../../tensor/values.js";
import { type Element, parseDescr } from "../numpy/descr.js";
import {
  Float,
  Global,
  lastPart,
  nameOf,
  type Pickled,
  PyObject,
  plainBytes,
  sequenceOf,
  sizesOf,
  textOf,
} from "./objects.js";

/** A field is undefined where the pickle is damaged. */
export interface PickledArray {
  element?: Element;
  shape?: number[];
  /** In elements. Absent in C order. */
  strides?: number[];
  /** Bytes or, for an object array, a list of the items. */
  data?: Pickled;
}

type Layout = Pick<PickledArray, "shape" | "strides">;

const MOST_FIELDS = 1024;

/** A structured dtype's fields are a dict of (dtype, offset). One that nests is taken to hold floats. */
function structured(fields: Pickled | undefined): Element {
  const pairs = (fields instanceof PyObject && fields.pairs) || [];
  const withoutFloats =
    pairs.length <= 2 * MOST_FIELDS &&
    pairs.filter(Array.isArray).every(([dtype]) => plainElementOf(dtype)?.withoutFloats);
  return { name: "structured", bytes: 0, withoutFloats };
}

function elementOf(dtype: Pickled | undefined): Element | undefined {
  const [, , , fieldNames, fields] = dtype instanceof PyObject && Array.isArray(dtype.state) ? dtype.state : [];
  return fieldNames ? structured(fields) : plainElementOf(dtype);
}

function plainElementOf(dtype: Pickled | undefined): Element | undefined {
  if (!(dtype instanceof PyObject)) return undefined;
  if (/stringdtype/i.test(dtype.type)) return { name: "string", bytes: 0, withoutFloats: true };
  const [, byteOrder] = Array.isArray(dtype.state) ? dtype.state : [];
  const [code] = dtype.args;
  // ml_dtypes passes its class where NumPy passes a code.
  const descr = nameOf(code) ?? textOf(code);
  if (descr === undefined) return { name: "unknown dtype", bytes: 0 };
  const unknown = { name: descr, bytes: 0, withoutFloats: /^u?int\d$/.test(descr) };
  return parseDescr(`${textOf(byteOrder) ?? ""}${descr}`) ?? unknown;
}

/** Protocol 5 keeps an array whose axes are in neither C nor Fortran order as it lies, with the order to restore. */
function transposed(stored: number[] | undefined, order: number[] | undefined): Layout {
  const isPermutation = order?.toSorted((left, right) => left - right).every((axis, index) => axis === index);
  if (!stored || !order || !isPermutation || order.length !== stored.length) return {};
  const shape = order.map((axis) => stored[axis]);
  const strides = order.map((axis) => product(stored.slice(axis + 1)));
  return { shape, strides: unusualStrides(shape, strides) };
}

function layoutOf(sizes: Pickled | undefined, isFortran: boolean): Layout {
  const shape = shapeOf(sizes);
  return { shape, strides: shape && isFortran ? fortranStrides(shape) : undefined };
}

function shapeOf(sizes: Pickled | undefined): number[] | undefined {
  return (sequenceOf(sizes)?.length ?? 0) <= LIMITS.axes.most ? sizesOf(sizes) : undefined;
}

function arrayOfCall(builder: string, args: Pickled[], state: Pickled | undefined): PickledArray | undefined {
  if (!builder.startsWith("numpy.")) return undefined;
  if (lastPart(builder) === "_frombuffer") {
    const [data, dtype, shape, order, axisOrder] = args;
    const layout = axisOrder ? transposed(shapeOf(shape), shapeOf(axisOrder)) : layoutOf(shape, textOf(order) === "F");
    return { element: elementOf(dtype), ...layout, data };
  }
  if (!["_reconstruct", "_mareconstruct"].includes(lastPart(builder))) return undefined;
  const [, shape, dtype, isFortran, data] = Array.isArray(state) ? state : [];
  const stored = elementOf(dtype);
  const masked = { name: "masked array", bytes: 0, withoutFloats: stored?.withoutFloats };
  const element = lastPart(builder) === "_reconstruct" ? stored : masked;
  return { element, ...layoutOf(shape, Boolean(isFortran)), data };
}

export function numpyArray({ type, args, state }: PyObject): PickledArray | undefined {
  if (!/^jax(lib)?\..*\._reconstruct_(device_)?array$/.test(type)) return arrayOfCall(type, args, state);
  // JAX passes on NumPy's builder, its arguments and its state.
  const [builder, builderArgs, builderState] = args;
  if (!(builder instanceof Global) || !Array.isArray(builderArgs)) return undefined;
  return arrayOfCall(builder.name, builderArgs, builderState);
}

export function numpyScalar(object: PyObject): number | Float | undefined {
  if (!object.type.startsWith("numpy.") || lastPart(object.type) !== "scalar") return undefined;
  const { dtype, bigEndian } = elementOf(object.args[0]) ?? {};
  const source = plainBytes(object.args[1], "a NumPy scalar");
  if (!dtype || source?.size !== dtype.bytes || !(dtype.kind === "float" || isInteger(dtype))) return undefined;
  const [value] = readNumbers({ dtype, shape: [], source, bigEndian }, 0, new Float64Array(1));
  return dtype.kind === "float" ? new Float(value) : value;
}
