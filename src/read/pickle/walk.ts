/** Finds the arrays in a pickle's object graph, and names each by the way to it. */

import { checkLimit, LIMITS } from "../../support/limits.js";
import { dotted, type ReadContext } from "../reader.js";
import { type Skip, skip, unread } from "../skips.js";
import { NumberLists, numberOf } from "./number-lists.js";
import { numpyArray, type PickledArray } from "./numpy.js";
import {
  Bytes,
  Float,
  Global,
  LONGEST_TEXT,
  lastPart,
  lookUp,
  type Pickled,
  PyObject,
  sequenceOf,
  textOf,
} from "./objects.js";

export type Leaf = { name: string } & (
  | { kind: "tensor"; object: PyObject }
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
const PASSED_OVER: Record<string, Skip> = {
  array: unread("Python array"),
  _array_reconstructor: unread("Python array"),
  _rebuild_sparse_tensor: unread("sparse"),
  _rebuild_sparse_csr_tensor: unread("sparse"),
  _rebuild_qtensor: unread("quantized"),
  _rebuild_nested_tensor: unread("nested tensor"),
  _rebuild_meta_tensor_no_storage: skip("not-floating", "meta tensor, without data"),
  _rebuild_wrapper_subclass: skip("not-floating", "tensor subclass, without data of its own"),
};
/** Leaving these out gives a whole module's tensors the names that its state dict would. */
const MODULE_FIELDS = new Set(["_parameters", "_buffers", "_modules"]);
/** A tuple this short, of plain values, is cheaper to walk again than to remember. */
const SHORT_TUPLE = 8;
const EMPTY = { name: "", first: 0, end: 0 };

function keyText(key: Pickled, position: number): string {
  if (key instanceof Float) return String(key.value);
  if (Array.isArray(key) && key.length <= SHORT_TUPLE && key.every(isPlain)) return key.map(keyText).join(",");
  return isPlain(key) ? String(key ?? "None") : (textOf(key) ?? String(position));
}

function isPlain(value: Pickled): boolean {
  return typeof value !== "object" || value === null || value instanceof Float;
}

/** An optimizer's settings are lone numbers, even where they are kept in a list. */
function isSetting(name: string): boolean {
  return name.includes("param_groups.");
}

/** Undefined unless this is what a GradScaler's `state_dict` gives. */
function gradScalerScale(dict: PyObject): number | undefined {
  if (dict.pairs?.length !== 10 || lookUp(dict, "_growth_tracker") === undefined) return undefined;
  const scale = lookUp(dict, "scale");
  return scale instanceof Float && scale.value > 0 && scale.value < Infinity ? scale.value : undefined;
}

class Walk {
  readonly leaves: Leaf[] = [];
  /** The name and the range of leaves of each container. The range is empty while it is being walked. */
  private readonly seen = new Map<object, { name: string; first: number; end: number }>();
  private readonly numberLists: NumberLists;

  constructor(
    private readonly label: string,
    private readonly note: ReadContext["note"],
  ) {
    this.numberLists = new NumberLists(label);
  }

  private found(leaf: Leaf): void {
    checkLimit(this.label, LIMITS.tensors, this.leaves.push(leaf));
  }

  visit(value: Pickled | undefined, name: string, depth: number): void {
    if (value === undefined || value === null || value instanceof Global) return;
    if (value instanceof Bytes) {
      if (value.source.size > LONGEST_TEXT)
        this.found({ name, kind: "skipped", skip: skip("not-floating", "bytes or text") });
      return;
    }
    const scalar = typeof value === "object" ? numberOf(value) : value;
    if (scalar !== undefined) {
      if (value instanceof PyObject && scalar instanceof Float && !isSetting(name))
        this.found({ name, kind: "skipped", skip: skip("bookkeeping", "NumPy scalar") });
      this.note?.(name, scalar instanceof Float ? scalar.value : typeof scalar === "bigint" ? Number(scalar) : scalar);
    } else if (Array.isArray(value) && value.length <= SHORT_TUPLE && value.every(isPlain)) {
      this.visitItems(value, name, depth);
    } else if (Array.isArray(value) || value instanceof PyObject) {
      this.visitOnce(value, name, depth);
    }
  }

  private visitOnce(value: Pickled[] | PyObject, name: string, depth: number): void {
    const earlier = this.seen.get(value);
    if (earlier) {
      for (const leaf of this.leaves.slice(earlier.first, earlier.end)) {
        const below = leaf.name.slice(earlier.name.length).replace(/^\./, "");
        const again = below === "" ? name : dotted(name, below);
        this.found(
          leaf.kind === "alias" || leaf.kind === "skipped"
            ? { ...leaf, name: again }
            : { name: again, kind: "alias", of: leaf.name },
        );
      }
      return;
    }
    checkLimit(this.label, LIMITS.nesting, depth + 1);
    this.seen.set(value, EMPTY);
    const first = this.leaves.length;
    if (Array.isArray(value)) this.visitItems(value, name, depth + 1);
    else this.visitObject(value, name, depth + 1);
    if (this.leaves.length > first) this.seen.set(value, { name, first, end: this.leaves.length });
  }

  /** A few numbers in a tuple are settings. More, or floats in a list, may be data, and are not passed over in silence. */
  private visitItems(items: Pickled[], name: string, depth: number, isList = false): void {
    const countOf = (wanted: (item: Pickled) => boolean): number =>
      items.reduce<number>((count, item) => count + Number(wanted(item)), 0);
    const floats = countOf((item) => item instanceof Float);
    const isData =
      (floats + countOf((item) => typeof item === "number") > SHORT_TUPLE || (isList && floats > 1)) &&
      !isSetting(name);
    if (isData)
      this.found({
        name,
        kind: "skipped",
        skip: floats > 0 ? skip("bookkeeping", "Python numbers") : skip("not-floating", "Python integers"),
      });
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
    const items = array.element?.name === "object" ? sequenceOf(array.data) : undefined;
    if (!items) this.found({ name, kind: "array", array });
    else if (array.shape?.length === 0) this.visit(items[0], name, depth);
    else this.visit(array.data, name, depth);
  }

  private visitArguments(object: PyObject, name: string, depth: number): void {
    const { type, args } = object;
    const [first] = args;
    const builder = lastPart(type);
    if (builder.startsWith("_rebuild_from_type") && first instanceof Global && Array.isArray(args[2])) {
      this.visit(new PyObject(first.name, args[2]), name, depth);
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

  private visitObject(object: PyObject, name: string, depth: number): void {
    const builder = lastPart(object.type);
    const array = numpyArray(object);
    const numbers = object.type === "list" ? this.numberLists.describe(object) : undefined;
    const lossScale = gradScalerScale(object);
    if (lossScale)
      this.found({
        name: name || "scaler",
        kind: "skipped",
        skip: { ...skip("bookkeeping", "GradScaler state"), lossScale },
      });
    else if (TENSORS.has(builder)) this.found({ name, kind: "tensor", object });
    else if (Object.hasOwn(PASSED_OVER, builder)) this.found({ name, kind: "skipped", skip: PASSED_OVER[builder] });
    else if (array) this.visitArray(array, name, depth);
    else if (numbers?.hasFloats && !isSetting(name)) {
      this.found({ name, kind: "list", object, shape: numbers.shape });
    } else {
      this.visitArguments(object, name, depth);
      this.visitItems(object.items ?? [], name, depth, true);
      this.visitPairs(object.pairs ?? [], name, depth);
      // A state dict's own state is only the version of each layer.
      if (builder !== "OrderedDict") this.visit(object.state, name, depth);
    }
  }
}

export function findLeaves(root: Pickled, name: string, label: string, note: ReadContext["note"]): Leaf[] {
  const walk = new Walk(label, note);
  walk.visit(root, name, 0);
  return walk.leaves;
}
