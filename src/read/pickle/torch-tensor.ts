/** A PyTorch tensor inside a pickle: a view of a storage that lies elsewhere. */

import { type Source, slice } from "../../bytes/source.js";
import { InputError } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { counted, grouped, quoted, shapeText } from "../../support/text.js";
import type { Dense } from "../../tensor/dense.js";
import { type Dtype, elementBytes, findDtype } from "../../tensor/dtypes.js";
import { isSize, product, unusualStrides } from "../../tensor/shape.js";
import { damagedPickle, Global, lastPart, lookUp, type Pickled, PyObject, sizesOf, textOf } from "./objects.js";
import { storageKeyText, storageType } from "./payload.js";

export interface StorageId {
  key: string;
  /** The X in `torch.XStorage`. */
  type: string;
  /** Undefined for a quantized storage. An untyped one is bytes. */
  dtype?: Dtype;
  /** Where an old file's storage view starts, in elements. */
  offset: number;
}

/** Reads ("storage", class, key, device, size[, view]). */
export function storageId(id: Pickled | undefined, label: string): StorageId {
  const [tag, storageClass, key, , , view] = id instanceof PyObject ? id.args : [];
  const keyText = storageKeyText(key);
  const offset = Array.isArray(view) ? view[1] : 0;
  if (textOf(tag) !== "storage" || !(storageClass instanceof Global) || keyText === undefined || !isSize(offset)) {
    throw damagedPickle(label, "a tensor does not name its storage");
  }
  const type = storageType(storageClass);
  return { key: keyText, type, dtype: findDtype("storage", type === "Untyped" ? "Byte" : type), offset };
}

export interface View {
  storage: Pickled;
  /** Set when the storage is untyped. */
  dtypeName?: string;
  offset: number;
  /** Absent for a storage that was saved by itself. */
  layout?: { shape: number[]; strides: number[] };
  negated?: Dense["negated"];
}

export function viewOf(tensor: PyObject, name: string, label: string): View {
  const builder = lastPart(tensor.type);
  if (!builder.startsWith("_rebuild")) return { storage: tensor, offset: 0 };
  const [storage, offset] = tensor.args;
  const shape = sizesOf(tensor.args[2]);
  const strides = sizesOf(tensor.args[3]);
  if (!isSize(offset) || !shape || shape.length !== strides?.length) {
    throw damagedPickle(label, `the offset, shape or strides of ${quoted(name)} are not sizes`);
  }
  checkLimit(label, LIMITS.axes, shape.length);
  const [dtype, flags] = builder.endsWith("v3") ? tensor.args.slice(6, 8) : [undefined, tensor.args[6]];
  const negative = lookUp(flags, "neg") === true;
  const conjugate = lookUp(flags, "conj") === true;
  return {
    storage,
    dtypeName: dtype instanceof Global ? lastPart(dtype.name) : undefined,
    offset,
    layout: { shape, strides },
    negated: negative || conjugate ? [negative, negative !== conjugate] : undefined,
  };
}

export function valuesOfView(view: View, dtype: Dtype, storage: Source, name: string, label: string): Dense {
  const size = elementBytes(dtype);
  const stored = Math.floor(storage.size / size);
  const { shape, strides } = view.layout ?? { shape: [Math.max(stored - view.offset, 0)], strides: [1] };
  if (product(shape) === 0) return { dtype, shape, source: slice(storage, 0, 0) };
  const extent = shape.reduce((sum, length, axis) => sum + (length - 1) * strides[axis], 1);
  if (view.offset + extent > stored) {
    throw new InputError(
      `${label} is damaged: ${quoted(name)} reaches past its storage. Shape ${shapeText(shape)} with strides ` +
        `${shapeText(strides)} at offset ${view.offset} needs ${counted(view.offset + extent, "value")}, ` +
        `and the storage has ${grouped(stored)}.`,
    );
  }
  const source = slice(storage, view.offset * size, extent * size);
  return { dtype, shape, source, strides: unusualStrides(shape, strides), negated: view.negated };
}
