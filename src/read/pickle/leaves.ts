/** Finds the arrays in a pickle's object graph, and names each by the way to it. */

import { memorySource, type Source } from "../../bytes/source.js";
import { isExtraState } from "../../model/bookkeeping.js";
import { isOptimizerSetting } from "../../model/settings.js";
import { sumOf } from "../../support/collections.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { sameShape } from "../../tensor/shape.js";
import { skipOfElement } from "../numpy/descr.js";
import { dotted, type ReadContext } from "../reader.js";
import { type Skip, skip, unread } from "../skips.js";
import { NumberLists } from "./number-lists.js";
import { numpyArray, numpyScalar, type PickledArray } from "./numpy.js";
import { Bytes, Float, Global, lastPart, lookUp, type Pickled, PyObject, sequenceOf, textOf } from "./objects.js";
import { Payloads } from "./payload.js";
import { isTensorLike, skipOfNumbers } from "./python-numbers.js";
import { builtTensor, holdsCodes, outlineOf, type Wrapper, wrapperOf } from "./subclasses.js";
import { type Affine, affineOf } from "./torchao.js";
import { ownerWithin, skipOfBytes, skipOfObject } from "./undecoded.js";

export type Leaf = { name: string } & (
  | { kind: "tensor"; object: PyObject }
  | { kind: "affine"; affine: Affine; otherwise: Skip }
  | { kind: "array"; array: PickledArray }
  | { kind: "list"; object: PyObject; shape: number[] }
  | { kind: "alias"; of: string }
  | { kind: "skipped"; skip: Skip }
);

const TENSORS = new Set([
  "_rebuild_tensor",
  "_rebuild_tensor_v2",
  "_rebuild_tensor_v3",
  "persistent",
  "_load_from_bytes",
]);
/** Builders whose first argument is the tensor. */
const WRAPPERS = /^_rebuild_(parameter|device_tensor_from_)/;
/** Leaving these out gives a whole module's tensors the names that its state dict would. */
const MODULE_FIELDS = new Set(["_parameters", "_buffers", "_modules"]);
/** A tuple this short, of plain values, is cheaper to walk again than to remember. */
const SHORT_TUPLE = 8;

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

interface Origin {
  label: string;
  context: ReadContext;
  isCheckpoint: boolean;
}

class Search {
  readonly leaves: Leaf[] = [];
  readonly payloads = new Payloads();
  /** A container is EMPTY while it is being walked. */
  private readonly seen = new Map<object, Visit>();
  private readonly numberLists: NumberLists;
  /** The unknown class that is being walked, if any. */
  private owner?: string;
  private readonly label: string;
  private readonly note: ReadContext["note"];

  constructor(private readonly origin: Origin) {
    this.label = origin.label;
    this.note = origin.context.note;
    this.numberLists = new NumberLists(this.label);
  }

  private found(leaf: Leaf): void {
    checkLimit(this.label, LIMITS.tensors, this.leaves.push(leaf));
  }

  private passOver(name: string, why: Skip | undefined): void {
    if (why) this.found({ name, kind: "skipped", skip: why });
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
      const isRepeated = leaf.kind === "alias" || (leaf.kind === "skipped" && leaf.skip.code !== "unread");
      this.found(isRepeated ? { ...leaf, name: again } : { name: again, kind: "alias", of: leaf.name });
    }
  }

  private visitOnce(value: Pickled[] | PyObject, name: string, depth: number): void {
    const earlier = this.seen.get(value);
    if (earlier) {
      this.repeat(earlier, name);
      return;
    }
    checkLimit(this.label, LIMITS.nesting, depth + 1);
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
    const { isCheckpoint, context } = this.origin;
    if (isData) this.passOver(name, skipOfNumbers(items, floats, name, isCheckpoint, context.fileName));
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
    else this.found({ name, kind: "array", array });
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
    if (!sameShape(outlineOf(local)?.shape ?? shape, shape)) {
      this.origin.context.warn(
        "one-shard",
        "its DTensors hold only one rank's shards. Scan the files of the other ranks too.",
      );
    }
    this.visit(local, name, depth);
    this.payloads.claim(attributes.get("_spec"));
  }

  private visitCodes(object: PyObject, wrapper: Wrapper, name: string): void {
    const otherwise = unread(`${lastPart(wrapper.type)}, which is not decoded`, this.payloads.claim(object));
    const affine = affineOf(wrapper);
    if (affine) this.found({ name, kind: "affine", affine, otherwise });
    else this.passOver(name, otherwise);
  }

  private visitList(object: PyObject, shape: number[], name: string): void {
    if (this.origin.isCheckpoint && !isTensorLike(name, shape)) this.passOver(name, skip("bookkeeping", "Python list"));
    else this.found({ name, kind: "list", object, shape });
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
    else if (TENSORS.has(lastPart(type))) {
      this.payloads.claimStorage(type === "persistent" ? object : args[0]);
      this.found({ name, kind: "tensor", object });
    } else if (array) this.visitArray(array, name, depth);
    else if (wrapper && lastPart(wrapper.type) === "DTensor") this.visitDistributed(wrapper, name, depth);
    else if (wrapper && holdsCodes(wrapper) && !this.origin.context.asStored) this.visitCodes(object, wrapper, name);
    else if (type === "_codecs.encode" && typeof args[0] === "string")
      this.visitBytes(memorySource(this.label, Buffer.from(args[0], "latin1")), name);
    else if (numbers?.hasFloats && !isOptimizerSetting(name)) this.visitList(object, numbers.shape, name);
    else this.visitContents(object, name, depth);
  }
}

/** `storages` has the key of each storage that a leaf stands for. */
export function findLeaves(root: Pickled, name: string, origin: Origin): { leaves: Leaf[]; storages: Set<string> } {
  const search = new Search(origin);
  search.visit(root, name, 0);
  return { leaves: search.leaves, storages: search.payloads.storages };
}
