/** PyTorch's wrapper subclasses: tensors with a dtype and a shape of their own, whose data lies in other tensors. */

import { findDtype, isFloating } from "../../tensor/dtypes.js";
import { sameShape } from "../../tensor/shape.js";
import { Global, lastPart, nameOf, type Pickled, PyObject, sizesOf, textOf } from "./objects.js";
import { storageId } from "./storages.js";

interface Outline {
  /** PyTorch's name for it. */
  dtype: string;
  shape: number[];
}

export interface Wrapper extends Outline {
  /** The dotted name of its class. */
  type: string;
  attributes: Map<string, Pickled>;
}

/** No real class has more attributes, nor is a tensor wrapped more often. */
const MOST_ATTRIBUTES = 64;
const MOST_WRAPPINGS = 4;

/** `_rebuild_from_type_v2(builder, type, args, state)` as the call of the builder. */
export function builtTensor({ type, args: [builder, , args] }: PyObject): PyObject | undefined {
  const matches = lastPart(type).startsWith("_rebuild_from_type") && builder instanceof Global && Array.isArray(args);
  return matches ? new PyObject(builder.name, args) : undefined;
}

/** The state of a class with slots is a pair of dicts. */
function attributesOf(state: Pickled | undefined): Map<string, Pickled> {
  const attributes = new Map<string, Pickled>();
  for (const dict of Array.isArray(state) ? state.slice(0, 2) : [state]) {
    if (!(dict instanceof PyObject) || !dict.pairs) continue;
    const pairs = dict.pairs.slice(0, 2 * MOST_ATTRIBUTES);
    for (let index = 0; index < pairs.length; index += 2) attributes.set(textOf(pairs[index]) ?? "", pairs[index + 1]);
  }
  return attributes;
}

/** The call that builds the tensor inside a parameter, or inside a tensor with attributes. */
export function bareTensor(value: Pickled | undefined): PyObject | undefined {
  let tensor = value;
  for (let level = 0; level < MOST_WRAPPINGS && tensor instanceof PyObject; level++) {
    const inner = lastPart(tensor.type).startsWith("_rebuild_parameter") ? tensor.args[0] : builtTensor(tensor);
    if (inner === undefined) return tensor;
    tensor = inner;
  }
  return undefined;
}

/** Undefined for anything but a strided tensor or a wrapper. The dtype is empty where only the data can tell it. */
export function outlineOf(value: Pickled | undefined): Outline | undefined {
  const tensor = bareTensor(value);
  const builder = lastPart(tensor?.type ?? "");
  if (!tensor || !/^_rebuild_(tensor(_v\d)?|wrapper_subclass)$/.test(builder)) return undefined;
  const named = tensor.args[builder === "_rebuild_wrapper_subclass" ? 1 : 6];
  const dtype = nameOf(named) ?? storageId(tensor.args[0])?.dtype?.name;
  const shape = sizesOf(tensor.args[2]);
  return shape && { dtype: dtype ?? "", shape };
}

export function wrapperOf(object: PyObject): Wrapper | undefined {
  const [, type, , state] = object.args;
  const isWrapper = lastPart(builtTensor(object)?.type ?? "") === "_rebuild_wrapper_subclass";
  const outline = isWrapper ? outlineOf(object) : undefined;
  if (!outline || !(type instanceof Global)) return undefined;
  return { ...outline, type: type.name, attributes: attributesOf(state) };
}

/** Whether a dtype of this name may be a floating one. */
export function mayBeFloating(name: string): boolean {
  const dtype = findDtype("name", name);
  return dtype === undefined || isFloating(dtype);
}

/** Whether the tensors inside are codes for the values, as after quantising or pruning, and not the values. */
export function holdsCodes({ type, dtype, shape, attributes }: Wrapper): boolean {
  const inner = [...attributes.values()].flatMap((value) => outlineOf(value) ?? []);
  if (!mayBeFloating(dtype)) return type.startsWith("torchao.");
  const isCodes = (tensor: Outline): boolean =>
    tensor.dtype !== dtype && /^(u?int(8|16|32)|float[48])/.test(tensor.dtype);
  const isValues = (tensor: Outline): boolean => sameShape(tensor.shape, shape) && [dtype, ""].includes(tensor.dtype);
  return inner.length > 0 && (inner.some(isCodes) || !inner.some(isValues));
}
