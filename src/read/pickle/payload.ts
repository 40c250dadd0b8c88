/** The stored data under an object: its storages and its runs of bytes. */

import { elementBytes, findDtype } from "../../tensor/dtypes.js";
import { isSize } from "../../tensor/shape.js";
import { Bytes, Global, lastPart, type Pickled, PyObject, textOf } from "./objects.js";

export function storageKeyText(key: Pickled): string | undefined {
  return typeof key === "number" ? String(key) : textOf(key);
}

/** `type` is the X in `torch.XStorage`. */
export function storageElementBytes(type: string): number {
  const dtype = findDtype("storage", type);
  if (dtype) return elementBytes(dtype);
  return type === "QInt32" ? 4 : 1;
}

export function storageType(storageClass: Global): string {
  return lastPart(storageClass.name).replace(/Storage$/, "");
}

/** Counts each byte once, for the first object that claims it, so that sharing costs no time and sizes add up. */
export class Payloads {
  /** The keys of the storages that some entry stands for. */
  readonly storages = new Set<string>();
  private readonly seen = new Set<object>();

  /** `id` holds ("storage", class, key, device, size). */
  claimStorage(id: Pickled | undefined): number {
    const [, storageClass, storedKey, , count] = id instanceof PyObject ? id.args : [];
    const key = storageKeyText(storedKey);
    if (key === undefined || this.storages.has(key)) return 0;
    this.storages.add(key);
    return storageClass instanceof Global && isSize(count) ? count * storageElementBytes(storageType(storageClass)) : 0;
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
