/** PyTorch's storages, which lie outside the pickle, and the tensors in it that are views of them. */

import { damaged, type Source, slice } from "../../bytes/source.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { counted, grouped, quoted, shapeText } from "../../support/text.js";
import type { Dense } from "../../tensor/dense.js";
import { type Dtype, elementBytes, findDtype } from "../../tensor/dtypes.js";
import { isSize, product, unusualStrides } from "../../tensor/shape.js";
import { Walk } from "../walk.js";
import { unpickle } from "./machine.js";
import {
  argsOf,
  Bytes,
  lastPart,
  lookUp,
  nameOf,
  type Pickled,
  PyObject,
  sequenceOf,
  sizesOf,
  textOf,
} from "./objects.js";

const KIND = "PyTorch checkpoint";

interface StorageId {
  key: string;
  /** Undefined for a quantized storage. An untyped one is bytes. */
  dtype?: Dtype;
  elementBytes: number;
  count: number;
  /** Where an old file's storage view starts, in elements. */
  offset: number;
}

function keyText(key: Pickled): string | undefined {
  return typeof key === "number" ? String(key) : textOf(key);
}

/** Undefined for anything but ("storage", class, key, device, count[, view]). */
export function storageId(id: Pickled | undefined): StorageId | undefined {
  const [tag, storageClass, storedKey, , count, view] = argsOf(id, "persistent");
  const type = nameOf(storageClass)?.replace(/Storage$/, "");
  const key = keyText(storedKey);
  const offset = Array.isArray(view) ? view[1] : 0;
  if (textOf(tag) !== "storage" || type === undefined || key === undefined || !isSize(offset)) return undefined;
  const dtype = findDtype("storage", type === "Untyped" ? "Byte" : type);
  const codeBytes = type === "QInt32" ? 4 : 1;
  return {
    key,
    dtype,
    elementBytes: dtype ? elementBytes(dtype) : codeBytes,
    count: isSize(count) ? count : 0,
    offset,
  };
}

/** PyTorch's format before 1.6: five pickles in a row, and then each storage's count and bytes. */
export function readLegacy(source: Source): { root: Pickled; storages: Map<string, Source>; length: number } {
  const walk = new Walk(source, KIND);
  // The magic, the version, the system, what was saved, and the keys of the storages in their order.
  const [, , , { root, persistentIds }, keys] = Array.from({ length: 5 }, () => {
    const pickle = unpickle(slice(source, walk.position));
    walk.position += pickle.length;
    return pickle;
  });
  const ids = new Map(persistentIds.map(storageId).map((id) => [id?.key, id]));
  if (ids.has(undefined)) throw walk.damaged("a tensor does not name its storage");
  const storages = new Map<string, Source>();
  for (const key of sequenceOf(keys.root) ?? []) {
    const id = ids.get(keyText(key));
    if (!id) throw walk.damaged("it lists a storage that no tensor uses");
    storages.set(id.key, walk.span(walk.unsigned(8) * id.elementBytes, `storage ${quoted(id.key)}`));
  }
  return { root, storages, length: walk.position };
}

/** The stored data under objects. Each byte counts for the first that claims it, so sharing costs no time and sizes add up. */
export class Payloads {
  /** The keys of the storages that some entry stands for. */
  readonly storages = new Set<string>();
  private readonly seen = new Set<object>();

  claimStorage(value: Pickled | undefined): number {
    const id = storageId(value);
    if (!id || this.storages.has(id.key)) return 0;
    this.storages.add(id.key);
    return id.count * id.elementBytes;
  }

  claim(root: Pickled | undefined): number {
    let bytes = 0;
    const pending = [root];
    while (pending.length > 0) {
      const value = pending.pop();
      if (typeof value !== "object" || value === null || this.seen.has(value)) continue;
      this.seen.add(value);
      if (value instanceof Bytes) bytes += value.source.size;
      else if (Array.isArray(value)) for (const item of value) pending.push(item);
      else if (!(value instanceof PyObject)) continue;
      else if (value.type === "persistent") bytes += this.claimStorage(value);
      else if (value.type === "_codecs.encode" && typeof value.args[0] === "string") bytes += value.args[0].length;
      else pending.push(value.args, value.state, value.items, value.pairs);
    }
    return Math.min(bytes, Number.MAX_SAFE_INTEGER);
  }
}

interface View {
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
  if (!isSize(offset) || !shape || shape.length !== strides?.length)
    throw damaged(label, KIND, `the offset, shape or strides of ${quoted(name)} are not sizes`);
  checkLimit(label, LIMITS.axes, shape.length);
  const [dtype, flags] = builder.endsWith("v3") ? tensor.args.slice(6, 8) : [undefined, tensor.args[6]];
  const negative = lookUp(flags, "neg") === true;
  const conjugate = lookUp(flags, "conj") === true;
  const negated: View["negated"] = negative || conjugate ? [negative, negative !== conjugate] : undefined;
  return { storage, dtypeName: nameOf(dtype), offset, layout: { shape, strides }, negated };
}

export function valuesOfView(view: View, dtype: Dtype, storage: Source, name: string, label: string): Dense {
  const size = elementBytes(dtype);
  const stored = Math.floor(storage.size / size);
  const { shape, strides } = view.layout ?? { shape: [Math.max(stored - view.offset, 0)], strides: [1] };
  if (product(shape) === 0) return { dtype, shape, source: slice(storage, 0, 0) };
  const extent = shape.reduce((sum, length, axis) => sum + (length - 1) * strides[axis], 1);
  if (view.offset + extent > stored) {
    const layout = `shape ${shapeText(shape)} with strides ${shapeText(strides)} at offset ${view.offset}`;
    const needs = `${layout} needs ${counted(view.offset + extent, "value")}, and it has ${grouped(stored)}`;
    throw damaged(label, KIND, `${quoted(name)} reaches past its storage: ${needs}`);
  }
  const source = slice(storage, view.offset * size, extent * size);
  return { dtype, shape, source, strides: unusualStrides(shape, strides), negated: view.negated };
}
