/** Finds the arrays in a pickle's object graph, and names each by the way to it. */

import { memorySource, type Source } from "../../bytes/source.js";
import { isExtraState } from "../../model/bookkeeping.js";
import { isOptimizerSetting } from "../../model/settings.js";
import { sumOf } from "../../support/collections.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { sameShape } from "../../tensor/shape.js";
import { skipOfElement } from "../numpy/descr.js";
import { aliasEntry, dotted, type Entry, type ReadContext } from "../reader.js";
import { type Skip, skip, unread } from "../skips.js";
import { flatten, isTensorLike, NumberLists, skipOfNumbers } from "./numbers.js";
import { numpyArray, numpyScalar, type PickledArray } from "./numpy.js";
import { Bytes, Float, Global, lastPart, lookUp, type Pickled, PyObject, sequenceOf, textOf } from "./objects.js";
import type { Opener, PickleFile } from "./opener.js";
import { Payloads } from "./storages.js";
import { builtTensor, holdsCodes, outlineOf, type Wrapper, wrapperOf } from "./subclasses.js";
import { decoderOf } from "./torchao.js";
import { ownerWithin, skipOfBytes, skipOfObject } from "./undecoded.js";

/** An entry as it is, if it is skipped. Otherwise `open` gives the entry, under any name. */
export interface Leaf extends Entry {
  open?(name: string): Promise<Entry>;
  tensor?: PyObject;
}

const TENSORS = /^(_rebuild_tensor(_v[23])?|persistent|_load_from_bytes)$/;
/** Builders whose first argument is the tensor. */
const WRAPPERS = /^_rebuild_(parameter|device_tensor_from_)/;
/** Leaving these out gives a whole module's tensors the names that its state dict would. */
const MODULE_FIELDS = new Set(["_parameters", "_buffers", "_modules"]);
/** A tuple this short, of plain values, is cheaper to walk again than to remember. */
const SHORT_TUPLE = 8;
const ONE_SHARD = "its DTensors hold only one rank's shards. Scan the files of the other ranks too.";

/** The name of a container, and the range of the leaves that were found in it. */
interface Visit {
  name: string;
  first: number;
  end: number;
}

const EMPTY: Visit = { name: "", first: 0, end: 0 };

function keyText(key: Pickled, position: number): string {
  if (key instanceof Float) return String(key.value);
  if (Array.isArray(key) && isShortTuple(key)) return key.map(keyText).join(",");
  return isPlain(key) ? String(key ?? "None") : (textOf(key) ?? String(position));
}

function isShortTuple(items: Pickled[]): boolean {
  return items.length <= SHORT_TUPLE && items.every(isPlain);
}

function isPlain(value: Pickled): boolean {
  return typeof value !== "object" || value === null || value instanceof Float;
}

export class Search {
  readonly leaves: Leaf[] = [];
  readonly payloads = new Payloads();
  /** A container is EMPTY while it is being walked. */
  private readonly seen = new Map<object, Visit>();
  private readonly numberLists: NumberLists;
  /** The unknown class that is being walked, if any. */
  private owner?: string;
  private readonly file: PickleFile;
  private readonly note: ReadContext["note"];

  constructor(private readonly opener: Opener) {
    this.file = opener.file;
    this.note = this.file.context.note;
    this.numberLists = new NumberLists(this.file.source.label);
  }

  private found(leaf: Leaf): void {
    checkLimit(this.file.source.label, LIMITS.tensors, this.leaves.push(leaf));
  }

  private passOver(name: string, why: Skip | undefined): void {
    if (why) this.found({ name, skip: why });
  }

  private visitBytes(bytes: Source, name: string): void {
    const why = skipOfBytes(bytes, this.owner);
    this.passOver(name, why && isExtraState(name) ? skip("bookkeeping", "extra state") : why);
  }

  visit(value: Pickled | undefined, name: string, depth: number): void {
    if (value === undefined || value === null || value instanceof Global) return;
    if (value instanceof Bytes) this.visitBytes(value.source, name);
    else if (Array.isArray(value) && isShortTuple(value)) this.visitItems(value, name, depth);
    else if (Array.isArray(value)) this.visitOnce(value, name, depth);
    else if (value instanceof PyObject) {
      const scalar = numpyScalar(value);
      if (scalar instanceof Float && !isOptimizerSetting(name))
        this.passOver(name, skip("bookkeeping", "NumPy scalar"));
      if (scalar === undefined) this.visitOnce(value, name, depth);
      else this.visit(scalar, name, depth);
    } else if (value instanceof Float) this.note?.(name, value.value);
    else this.note?.(name, typeof value === "bigint" ? Number(value) : value);
  }

  /** What was found under `earlier` is here too. */
  private repeat(earlier: Visit, name: string): void {
    for (const leaf of this.leaves.slice(earlier.first, earlier.end)) {
      const below = leaf.name.slice(earlier.name.length).replace(/^\./, "");
      const again = below === "" ? name : dotted(name, below);
      const isRepeated = leaf.skip && leaf.skip.code !== "unread";
      this.found(isRepeated ? { ...leaf, name: again } : aliasEntry(again, leaf.name));
    }
  }

  private visitOnce(value: Pickled[] | PyObject, name: string, depth: number): void {
    const earlier = this.seen.get(value);
    if (earlier) {
      this.repeat(earlier, name);
      return;
    }
    checkLimit(this.file.source.label, LIMITS.nesting, depth + 1);
    this.seen.set(value, EMPTY);
    const first = this.leaves.length;
    if (Array.isArray(value)) this.visitItems(value, name, depth + 1);
    else {
      const { owner } = this;
      this.owner = ownerWithin(value, owner);
      this.visitObject(value, name, depth + 1);
      this.owner = owner;
    }
    if (this.leaves.length > first) this.seen.set(value, { name, first, end: this.leaves.length });
  }

  /** A few numbers in a tuple are settings. More, or floats in a list, may be data, and are not passed over in silence. */
  private visitItems(items: Pickled[], name: string, depth: number, isList = false): void {
    const floats = sumOf(items, (item) => Number(item instanceof Float));
    const integers = sumOf(items, (item) => Number(typeof item === "number"));
    const isMany = floats + integers > SHORT_TUPLE || (isList && floats > 1);
    const isData = isMany && !isOptimizerSetting(name);
    if (isData) this.passOver(name, skipOfNumbers(items, floats, name, this.file));
    items.forEach((item, index) => {
      if ((this.note && !isData) || !isPlain(item)) this.visit(item, dotted(name, index), depth);
    });
  }

  private visitPairs(pairs: Pickled[], name: string, depth: number): void {
    for (let index = 0; index < pairs.length; index += 2) {
      if (!this.note && isPlain(pairs[index]) && isPlain(pairs[index + 1])) continue;
      const key = keyText(pairs[index], index / 2);
      // A pickled optimizer keys its state by the parameters themselves.
      if (pairs[index] instanceof PyObject) this.visit(pairs[index], dotted(name, `${key}.key`), depth);
      this.visit(pairs[index + 1], MODULE_FIELDS.has(key) ? name : dotted(name, key), depth);
    }
  }

  private visitArray(array: PickledArray, name: string, depth: number): void {
    const { element, shape, data } = array;
    const items = element?.isObject ? sequenceOf(data) : undefined;
    if (items) {
      // An array of objects is a container like any other.
      this.owner = undefined;
      this.visit(shape?.length === 0 ? items[0] : data, name, depth);
    } else if (element && !element.dtype) this.passOver(name, skipOfElement(element, this.payloads.claim(data)));
    else this.found({ name, open: (chosen) => this.opener.array(array, chosen) });
  }

  private visitArguments(object: PyObject, name: string, depth: number): void {
    const { type, args } = object;
    const [first] = args;
    const builder = lastPart(type);
    const built = builtTensor(object);
    if (built) {
      this.visit(built, name, depth);
      this.visit(args[3], name, depth);
    } else if (WRAPPERS.test(builder) || type.startsWith("torch.jit._pickle.")) {
      this.visit(first, name, depth);
      if (builder.endsWith("_with_state")) this.visit(args[3], name, depth);
    } else if (builder === "OrderedDict" && first instanceof PyObject && !this.seen.has(first)) {
      // Python 2 passes the items as a list of pairs.
      this.seen.set(first, EMPTY);
      for (const pair of first.items ?? []) this.visitPairs(sequenceOf(pair)?.slice(0, 2) ?? [], name, depth);
    } else this.visit(args.length === 1 ? first : args, name, depth);
  }

  /** A file that one rank saved holds that rank's shard, and the layout of the ranks. */
  private visitDistributed({ attributes, shape }: Wrapper, name: string, depth: number): void {
    const local = attributes.get("_local_tensor");
    if (!sameShape(outlineOf(local)?.shape ?? shape, shape)) this.file.context.warn("one-shard", ONE_SHARD);
    this.visit(local, name, depth);
    this.payloads.claim(attributes.get("_spec"));
  }

  private visitCodes(object: PyObject, wrapper: Wrapper, name: string): void {
    const otherwise = unread(`${lastPart(wrapper.type)}, which is not decoded`, this.payloads.claim(object));
    const decode = decoderOf(wrapper);
    const open = async (chosen: string): Promise<Entry> => {
      const values = await decode?.(chosen, this.opener.part);
      return values ? { name: chosen, values } : { name: chosen, skip: otherwise };
    };
    this.found(decode ? { name, open } : { name, skip: otherwise });
  }

  private visitList(list: PyObject, shape: number[], name: string): void {
    if (this.file.storages && !isTensorLike(name, shape)) this.passOver(name, skip("bookkeeping", "Python list"));
    else this.found({ name, open: (chosen) => this.opener.list(shape, chosen, () => flatten(list, shape)) });
  }

  private visitContents(object: PyObject, name: string, depth: number): void {
    this.visitArguments(object, name, depth);
    this.visitItems(object.items ?? [], name, depth, true);
    this.visitPairs(object.pairs ?? [], name, depth);
    // A state dict's own state is usually only the version of each layer.
    const { state } = object;
    const onlyVersions = state instanceof PyObject && state.pairs?.length === 2 && lookUp(state, "_metadata");
    if (!(lastPart(object.type) === "OrderedDict" && onlyVersions)) this.visit(state, name, depth);
  }

  private visitObject(object: PyObject, name: string, depth: number): void {
    const { type, args } = object;
    const why = skipOfObject(object, this.payloads);
    const array = numpyArray(object);
    const wrapper = wrapperOf(object);
    const numbers = type === "list" ? this.numberLists.describe(object) : undefined;
    if (why) this.passOver(why.lossScale ? name || "scaler" : name, why);
    else if (TENSORS.test(lastPart(type))) {
      this.payloads.claimStorage(type === "persistent" ? object : args[0]);
      this.found({ name, tensor: object, open: (chosen) => this.opener.tensor(object, chosen) });
    } else if (array) this.visitArray(array, name, depth);
    else if (wrapper && lastPart(wrapper.type) === "DTensor") this.visitDistributed(wrapper, name, depth);
    else if (wrapper && holdsCodes(wrapper) && !this.file.context.asStored) this.visitCodes(object, wrapper, name);
    else if (type === "_codecs.encode" && typeof args[0] === "string")
      this.visitBytes(memorySource(this.file.source.label, Buffer.from(args[0], "latin1")), name);
    else if (numbers?.hasFloats && !isOptimizerSetting(name)) this.visitList(object, numbers.shape, name);
    else this.visitContents(object, name, depth);
  }
}
