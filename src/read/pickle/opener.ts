/** Opens the data of what a pickle holds, one leaf at a time. */

import { bytesOf, release, type Source } from "../../bytes/source.js";
import { spool } from "../../bytes/spool.js";
import { InputError } from "../../support/errors.js";
import { byteSize, quoted } from "../../support/text.js";
import { type Dense, denseBytes, sizeFault } from "../../tensor/dense.js";
import { FLOAT64, findDtype } from "../../tensor/dtypes.js";
import type { Values } from "../../tensor/values.js";
import { aliasEntry, type Entry, type ReadContext } from "../reader.js";
import { unread } from "../skips.js";
import { openBytes } from "./byte-strings.js";
import type { Leaf } from "./leaves.js";
import { readLegacy } from "./legacy.js";
import { flatten } from "./number-lists.js";
import type { PickledArray } from "./numpy.js";
import { damagedPickle, lastPart, type Pickled, PyObject } from "./objects.js";
import { type StorageId, storageId, valuesOfView, viewOf } from "./torch-tensor.js";
import { type Affine, scaledOf } from "./torchao.js";

export interface PickleFile {
  source: Source;
  context: ReadContext;
  /** Given for a PyTorch checkpoint. The caller of `open` releases the source. */
  storages?: { open(key: string): Promise<Source | undefined>; sizes: Map<string, number>; bigEndian: boolean };
}

/**
 * Views may overlap, and a stride of zero repeats a value, so a small file can describe endless work.
 * We read this many times the stored bytes, and this much besides.
 */
const REPEATS = { factor: 16, bytes: 2 ** 30 };

/** What each file may still spend. One file can hold any number of pickles, and they share it, as they share `held`. */
const budgets = new WeakMap<ReadContext["held"], { bytes: number }>();

export class Opener {
  private readonly label: string;
  private readonly views = new Map<string, string>();
  private readonly storagesSeen = new Set<string>();
  private readonly budget: { bytes: number };
  /** Whatever the last entry needed. Views of one storage usually come together, and then share it. */
  private current?: { key?: string; source: Source };

  constructor(private readonly file: PickleFile) {
    this.label = file.source.label;
    this.budget = budgets.get(file.context.held) ?? { bytes: REPEATS.bytes };
    this.budget.bytes += REPEATS.factor * file.source.size;
    budgets.set(file.context.held, this.budget);
  }

  private hold(source: Source | undefined, key?: string): Source | undefined {
    if (this.current) release(this.current.source);
    this.current = source && { key, source };
    return source;
  }

  private spend(name: string, bytes: number): void {
    this.budget.bytes -= bytes;
    if (this.budget.bytes >= 0) return;
    throw new InputError(
      `${this.label} repeats its data absurdly: with ${quoted(name)} its tensors come to more than ${REPEATS.factor} ` +
        `times the stored bytes, and ${byteSize(REPEATS.bytes)} more.\nLeave out expanded tensors with --exclude.`,
    );
  }

  private async storage({ key }: StorageId, name: string): Promise<Source> {
    if (this.current?.key === key) return this.current.source;
    const source = this.hold(await this.file.storages?.open(key), key);
    if (!source)
      throw new InputError(`${this.label} is incomplete: storage ${quoted(key)}, of ${quoted(name)}, is missing.`);
    if (!this.storagesSeen.has(key)) this.budget.bytes += REPEATS.factor * source.size;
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

  /** `pickle.dump` saves a storage as a whole legacy checkpoint, in bytes. Only then is there a `source`. */
  private async identify(storage: Pickled, name: string): Promise<{ id: StorageId; source?: Source }> {
    if (!(storage instanceof PyObject && lastPart(storage.type) === "_load_from_bytes"))
      return { id: storageId(storage, this.label) };
    const { root, storages } = readLegacy(await this.bytes(storage.args[0], name));
    const id = storageId(root, this.label);
    return { id, source: storages.get(id.key) };
  }

  /** A part of a larger entry, which may be shared with others. It stays open until the file has been read. */
  async part(tensor: PyObject, name: string): Promise<Entry> {
    return this.file.context.held.keep(await this.tensor(tensor, name, new Map()));
  }

  close(): void {
    this.hold(undefined);
  }

  private async affine(affine: Affine, name: string): Promise<Values | undefined> {
    const opened: Dense[] = [];
    for (const { tensor } of affine.parts) {
      const { values } = await this.part(tensor, name);
      if (!values || values.encoding) return undefined;
      opened.push(values);
    }
    return scaledOf(affine, opened, name);
  }

  /** `views` has the names of the views that have come before. */
  private async tensor(tensor: PyObject, name: string, views: Map<string, string>): Promise<Entry> {
    const view = viewOf(tensor, name, this.label);
    const { id, source } = await this.identify(view.storage, name);
    const dtype = view.dtypeName ? findDtype("name", view.dtypeName) : id.dtype;
    if (!dtype) {
      const bytes = source?.size ?? this.file.storages?.sizes.get(id.key);
      return { name, skip: unread(view.dtypeName ?? "quantized", bytes) };
    }
    view.offset += id.offset;
    const { offset, layout, negated } = view;
    const identity = [id.key, dtype.name, offset, layout?.shape, layout?.strides, negated].join("/");
    const twin = views.get(identity);
    if (twin !== undefined) return aliasEntry(name, twin);
    views.set(identity, name);
    const values = valuesOfView(view, dtype, source ?? (await this.storage(id, name)), name, this.label);
    this.spend(name, denseBytes(values));
    return { name, values: { ...values, bigEndian: this.file.storages?.bigEndian } };
  }

  private async array({ element, shape, strides, data }: PickledArray, name: string): Promise<Entry> {
    if (!element?.dtype || !shape) throw damagedPickle(this.label, `${quoted(name)} has no dtype or shape`);
    const { dtype, bigEndian } = element;
    const source = await this.bytes(data, name);
    const fault = sizeFault(name, { dtype, shape, source });
    if (fault) throw damagedPickle(this.label, fault);
    return { name, values: { dtype, shape, source, strides, bigEndian } };
  }

  private async list(list: PyObject, shape: number[], name: string): Promise<Entry> {
    this.spend(name, REPEATS.factor * denseBytes({ dtype: FLOAT64, shape }));
    const source = await spool(this.label, [bytesOf(flatten(list, shape))]);
    this.hold(source);
    return { name, values: { dtype: FLOAT64, shape, source } };
  }

  async open(leaf: Leaf): Promise<Entry> {
    const { name } = leaf;
    if (leaf.kind === "skipped") return { name, skip: leaf.skip };
    if (leaf.kind === "alias") return aliasEntry(name, leaf.of);
    if (!this.file.context.wants(name)) return { name };
    if (leaf.kind === "tensor") return this.tensor(leaf.object, name, this.views);
    if (leaf.kind === "affine") {
      const values = await this.affine(leaf.affine, name);
      return values ? { name, values } : { name, skip: leaf.otherwise };
    }
    return leaf.kind === "array" ? this.array(leaf.array, name) : this.list(leaf.object, leaf.shape, name);
  }
}
