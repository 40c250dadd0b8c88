/** Turns what a pickle holds into members, opening the data of each in its turn. */

import { bytesOf, release, type Source } from "../../bytes/source.js";
import { spool } from "../../bytes/spool.js";
import { InputError } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { byteSize, counted, grouped, quoted } from "../../support/text.js";
import { denseBytes } from "../../tensor/dense.js";
import { FLOAT64, findDtype } from "../../tensor/dtypes.js";
import { fortranStrides } from "../../tensor/shape.js";
import { skipOfElement } from "../numpy/descr.js";
import type { Member, ReadContext } from "../reader.js";
import { skip, unread } from "../skips.js";
import { openBytes } from "./byte-strings.js";
import { readLegacy } from "./legacy.js";
import { flatten } from "./number-lists.js";
import type { PickledArray } from "./numpy.js";
import { damagedPickle, lastPart, type Pickled, PyObject } from "./objects.js";
import { type StorageId, storageId, valuesOfView, viewOf } from "./torch-tensor.js";
import { findLeaves, type Leaf } from "./walk.js";

export interface PickleFile {
  source: Source;
  context: ReadContext;
  /** Given for a PyTorch checkpoint. The caller of `open` releases the source. */
  storages?: { open(key: string): Promise<Source | undefined>; bigEndian: boolean };
}

/**
 * Views may overlap, and a stride of zero repeats a value, so a small file can describe endless work.
 * We read this many times the stored bytes, and this much besides.
 */
const REPEATS = { factor: 16, bytes: 2 ** 30 };

class Opener {
  private readonly label: string;
  private readonly views = new Map<string, string>();
  private readonly storagesSeen = new Set<string>();
  private budget: number;
  /** Whatever the last member needed. Views of one storage usually come together, and then share it. */
  private held?: { key?: string; source: Source };

  constructor(private readonly file: PickleFile) {
    this.label = file.source.label;
    this.budget = REPEATS.bytes + REPEATS.factor * file.source.size;
  }

  hold(source: Source | undefined, key?: string): Source | undefined {
    if (this.held) release(this.held.source);
    this.held = source && { key, source };
    return source;
  }

  private spend(name: string, bytes: number): void {
    this.budget -= bytes;
    if (this.budget >= 0) return;
    throw new InputError(
      `${this.label} repeats its data absurdly: with ${quoted(name)} its tensors come to more than ${REPEATS.factor} ` +
        `times the stored bytes, and ${byteSize(REPEATS.bytes)} more.\nLeave out expanded tensors with --exclude.`,
    );
  }

  private async storage({ key }: StorageId, name: string): Promise<Source> {
    if (this.held?.key === key) return this.held.source;
    const source = this.hold(await this.file.storages?.open(key), key);
    if (!source)
      throw new InputError(`${this.label} is incomplete: storage ${quoted(key)}, of ${quoted(name)}, is missing.`);
    if (!this.storagesSeen.has(key)) this.budget += REPEATS.factor * source.size;
    else if (source.spooled) this.spend(name, source.size);
    this.storagesSeen.add(key);
    return source;
  }

  private async bytes(value: Pickled | undefined, name: string): Promise<Source> {
    const source = this.hold(await openBytes(value, this.label));
    if (!source) throw damagedPickle(this.label, `${quoted(name)} has no data`);
    this.spend(name, source.size);
    return source;
  }

  /** `pickle.dump` saves a storage as a whole legacy checkpoint, in bytes. */
  private async embeddedStorage(loader: PyObject, name: string): Promise<{ id: StorageId; source?: Source }> {
    const { root, storages } = readLegacy(await this.bytes(loader.args[0], name));
    const id = storageId(root, this.label);
    return { id, source: storages.get(id.key) };
  }

  private async tensor(tensor: PyObject, name: string): Promise<Member> {
    const view = viewOf(tensor, name, this.label);
    const { storage } = view;
    const { id, source } =
      storage instanceof PyObject && lastPart(storage.type) === "_load_from_bytes"
        ? await this.embeddedStorage(storage, name)
        : { id: storageId(storage, this.label), source: undefined };
    const dtype = view.dtypeName ? findDtype("name", view.dtypeName) : id.dtype;
    if (!dtype) return { name, skip: unread(view.dtypeName ?? "quantized") };
    view.offset += id.offset;
    const identity = [id.key, dtype.name, view.offset, view.layout?.shape, view.layout?.strides, view.negated].join(
      "/",
    );
    const twin = this.views.get(identity);
    if (twin !== undefined) return alias(name, twin);
    this.views.set(identity, name);
    const values = valuesOfView(view, dtype, source ?? (await this.storage(id, name)), name, this.label);
    this.spend(name, denseBytes(values));
    return { name, values: { ...values, bigEndian: this.file.storages?.bigEndian } };
  }

  private async array({ element, shape, fortranOrder, data }: PickledArray, name: string): Promise<Member> {
    if (!element || !shape) throw damagedPickle(this.label, `${quoted(name)} has no dtype or shape`);
    const { dtype, bigEndian } = element;
    if (!dtype) return { name, skip: skipOfElement(element) };
    checkLimit(this.label, LIMITS.axes, shape.length);
    const source = await this.bytes(data, name);
    const needed = denseBytes({ dtype, shape });
    if (source.size !== needed) {
      throw damagedPickle(
        this.label,
        `${quoted(name)} needs ${counted(needed, "byte")}, and has ${grouped(source.size)}`,
      );
    }
    const strides = fortranOrder ? fortranStrides(shape) : undefined;
    return { name, values: { dtype, shape, source, strides, bigEndian } };
  }

  private async list(list: PyObject, shape: number[], name: string): Promise<Member> {
    // Beside real tensors, a list of floats is a loss history or a schedule.
    if (this.file.storages) return { name, skip: skip("bookkeeping", "Python list") };
    this.spend(name, REPEATS.factor * denseBytes({ dtype: FLOAT64, shape }));
    const source = await spool(this.label, [bytesOf(flatten(list, shape))]);
    this.hold(source);
    return { name, values: { dtype: FLOAT64, shape, source } };
  }

  async open(leaf: Leaf): Promise<Member> {
    const { name } = leaf;
    if (leaf.kind === "skipped") return { name, skip: leaf.skip };
    if (leaf.kind === "alias") return alias(name, leaf.of);
    if (!this.file.context.wants(name)) return { name };
    if (leaf.kind === "tensor") return this.tensor(leaf.object, name);
    return leaf.kind === "array" ? this.array(leaf.array, name) : this.list(leaf.object, leaf.shape, name);
  }
}

function alias(name: string, of: string): Member {
  return { name, skip: skip("alias", `alias of ${of}`), aliasOf: of };
}

export async function* pickledMembers(root: Pickled, name: string, file: PickleFile): AsyncGenerator<Member> {
  const { source, context } = file;
  const leaves = findLeaves(root, name, source.label, context.note);
  if (leaves.length === 0 && name !== "") yield { name, skip: skip("not-floating", "Python objects, without arrays") };
  const byName = new Map(leaves.map((leaf) => [leaf.name, leaf]));
  const standIns = new Map<string, string>();
  const opener = new Opener(file);
  try {
    for (let leaf of leaves) {
      // When a tensor is left out under its first name, the first alias that is wanted stands in for it.
      const original = leaf.kind === "alias" ? byName.get(leaf.of) : undefined;
      if (original && !context.wants(original.name) && context.wants(leaf.name)) {
        const standIn = standIns.get(original.name);
        if (standIn === undefined) standIns.set(original.name, leaf.name);
        leaf =
          standIn === undefined ? { ...original, name: leaf.name } : { name: leaf.name, kind: "alias", of: standIn };
      }
      yield await opener.open(leaf);
    }
  } finally {
    opener.hold(undefined);
  }
}
