/** What a pickle describes, as inert data. Nothing that it names is imported, called or built. */

import { memorySource, readUpTo, type Source } from "../../bytes/source.js";
import { isSize } from "../../tensor/shape.js";

/** A number is a Python int and an array is a tuple. */
export type Pickled = null | boolean | number | bigint | string | Pickled[] | Float | Bytes | Global | PyObject;

export class Float {
  constructor(readonly value: number) {}
}

/** Bytes, a Python 2 string or a long text, left where it lies in the file. */
export class Bytes {
  constructor(readonly source: Source) {}
}

/** A class or a function, by its dotted name. */
export class Global {
  constructor(readonly name: string) {}
}

/** A list, a dict or a set, or the result of a call that we never make. */
export class PyObject {
  state: Pickled = null;
  /** What was appended to it. */
  items?: Pickled[];
  /** What was set on it: key, value, key, value. */
  pairs?: Pickled[];

  constructor(
    /** `list`, `dict`, `set`, `persistent` for a persistent id, or the dotted name of what was called. */
    readonly type: string,
    readonly args: Pickled[] = NO_ARGUMENTS,
  ) {}
}

const NO_ARGUMENTS: Pickled[] = [];
/** No key or name is longer. Longer strings are data, and are not loaded. */
export const LONGEST_TEXT = 4096;

export function textOf(value: Pickled | undefined): string | undefined {
  if (value instanceof Bytes) return readUpTo(value.source, 0, LONGEST_TEXT).toString("utf8");
  return typeof value === "string" ? value : undefined;
}

/** The items of a tuple or a list. */
export function sequenceOf(value: Pickled | undefined): Pickled[] | undefined {
  if (Array.isArray(value)) return value;
  if (!(value instanceof PyObject)) return undefined;
  if (value.type === "torch.Size") return Array.isArray(value.args[0]) ? value.args[0] : undefined;
  return value.type === "list" ? (value.items ?? []) : undefined;
}

/** The value under a text key of a small dict. */
export function lookUp(dict: Pickled | undefined, key: string): Pickled | undefined {
  const pairs = (dict instanceof PyObject && dict.pairs) || [];
  for (let index = 0; index < Math.min(pairs.length, 64); index += 2)
    if (textOf(pairs[index]) === key) return pairs[index + 1];
  return undefined;
}

/** `torch._utils._rebuild_tensor_v2` as `_rebuild_tensor_v2`. Modules move between versions; names stay. */
export function lastPart(name: string): string {
  return name.slice(name.lastIndexOf(".") + 1);
}

/** The last part of the name of a class, a function or a PyTorch dtype. */
export function nameOf(value: Pickled | undefined): string | undefined {
  return value instanceof Global ? lastPart(value.name) : undefined;
}

/** The arguments of a call of `builder`, from whichever module. None for anything else. */
export function argsOf(value: Pickled | undefined, builder: string): Pickled[] {
  return value instanceof PyObject && lastPart(value.type) === builder ? value.args : NO_ARGUMENTS;
}

export function sizesOf(value: Pickled | undefined): number[] | undefined {
  const sizes = sequenceOf(value);
  return sizes?.every(isSize) ? sizes : undefined;
}

/** Protocol 2 has no bytes, so Python 3 writes a text with one character for each byte. */
export function encodedText(value: Pickled | undefined): Pickled | undefined {
  return value instanceof PyObject && value.type === "_codecs.encode" ? value.args[0] : undefined;
}

/** The bytes, if they need no temporary copy. */
export function plainBytes(value: Pickled | undefined, label: string): Source | undefined {
  if (value instanceof Bytes) return value.source;
  if (value instanceof PyObject && lastPart(value.type) === "bytes") return memorySource(label, new Uint8Array());
  const text = encodedText(value);
  return typeof text === "string" ? memorySource(label, Buffer.from(text, "latin1")) : undefined;
}
