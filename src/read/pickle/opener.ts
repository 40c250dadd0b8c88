/** Opens the data of what a pickle holds, one entry at a time. */

import { StringDecoder } from "node:string_decoder";
import { bytesOf, chunksOf, damaged, release, type Source } from "../../bytes/source.js";
import { spool } from "../../bytes/spool.js";
import { oncePer } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { byteSize, quoted } from "../../support/text.js";
import { denseBytes, sizeFault } from "../../tensor/dense.js";
import { FLOAT64, findDtype } from "../../tensor/dtypes.js";
import { aliasEntry, type Entry, type ReadContext } from "../reader.js";
import { unread } from "../skips.js";
import type { PickledArray } from "./numpy.js";
import { argsOf, Bytes, encodedText, type Pickled, type PyObject, plainBytes } from "./objects.js";
import { readLegacy, storageId, valuesOfView, viewOf } from "./storages.js";

export interface PickleFile {
  source: Source;
  context: ReadContext;
  /** Given for a PyTorch checkpoint, by their keys. The caller of `open` releases the source. */
  storages?: Map<string, { size: number; open(): Source | Promise<Source> }>;
  bigEndian?: boolean;
}

/**
 * Views may overlap, and a stride of zero repeats a value, so a small file can describe endless work.
 * We read this many times the stored bytes, and this much besides.
 */
const REPEATS = { factor: 16, bytes: 2 ** 30 };

/** What each file may still spend. One file can hold any number of pickles, and they share it, as they share `held`. */
const budgetOf = oncePer((_: ReadContext["held"]) => ({ bytes: REPEATS.bytes }));

function* latin1Chunks(text: Source): Generator<Buffer> {
  const decoder = new StringDecoder("utf8");
  for (const chunk of chunksOf(text)) yield Buffer.from(decoder.write(chunk), "latin1");
}

export class Opener {
  private readonly label: string;
  private readonly views = new Map<string, string>();
  private readonly storagesSeen = new Set<string>();
  private readonly budget: { bytes: number };
  /** Whatever the last entry needed. Views of one storage usually come together, and then share it. */
  private current?: { key?: string; source: Source };

  constructor(readonly file: PickleFile) {
    this.label = file.source.label;
    this.budget = budgetOf(file.context.held);
    this.budget.bytes += REPEATS.factor * file.source.size;
  }

  private hold<Opened extends Source | undefined>(source: Opened, key?: string): Opened {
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

  private damaged(why: string): InputError {
    return damaged(this.label, "pickle", why);
  }

  private async storage(key: string, name: string): Promise<Source> {
    if (this.current?.key === key) return this.current.source;
    const source = this.hold(await this.file.storages?.get(key)?.open(), key);
    if (!source) throw this.damaged(`storage ${quoted(key)}, of ${quoted(name)}, is missing`);
    if (!this.storagesSeen.has(key)) this.budget.bytes += REPEATS.factor * source.size;
    else if (source.spooled) this.spend(name, source.size);
    this.storagesSeen.add(key);
    return source;
  }

  private async bytes(value: Pickled | undefined, name: string): Promise<Source> {
    const [bytes = value] = argsOf(value, "bytearray");
    const text = encodedText(bytes);
    const isLong = text instanceof Bytes;
    const source = isLong
      ? this.hold(await spool(this.label, latin1Chunks(text.source)))
      : plainBytes(bytes, this.label);
    if (!source) throw this.damaged(`${quoted(name)} has no data`);
    this.spend(name, source.size);
    return source;
  }

  /** `views` has the names of the views that have come before. */
  async tensor(tensor: PyObject, name: string, views = this.views): Promise<Entry> {
    const view = viewOf(tensor, name, this.label);
    // `pickle.dump` saves a storage as a whole legacy checkpoint, in bytes.
    const [saved] = argsOf(view.storage, "_load_from_bytes");
    const legacy = saved === undefined ? undefined : readLegacy(await this.bytes(saved, name));
    const id = storageId(legacy ? legacy.root : view.storage);
    if (!id) throw this.damaged(`${quoted(name)} does not name its storage`);
    const source = legacy?.storages.get(id.key);
    const dtype = view.dtypeName ? findDtype("name", view.dtypeName) : id.dtype;
    if (!dtype) {
      const bytes = source?.size ?? this.file.storages?.get(id.key)?.size;
      return { name, skip: unread(view.dtypeName ?? "quantized", bytes) };
    }
    view.offset += id.offset;
    const { offset, layout, negated } = view;
    const identity = [id.key, dtype.name, offset, layout?.shape, layout?.strides, negated].join("/");
    const twin = views.get(identity);
    if (twin !== undefined) return aliasEntry(name, twin);
    views.set(identity, name);
    const values = valuesOfView(view, dtype, source ?? (await this.storage(id.key, name)), name, this.label);
    this.spend(name, denseBytes(values));
    return { name, values: { ...values, bigEndian: this.file.bigEndian } };
  }

  /** A part of a larger entry, which may be shared with others. It stays open until the file has been read. */
  readonly part = async (tensor: PyObject, name: string): Promise<Entry> =>
    this.file.context.held.keep(await this.tensor(tensor, name, new Map()));

  async array({ element, shape, strides, data }: PickledArray, name: string): Promise<Entry> {
    if (!element?.dtype || !shape) throw this.damaged(`${quoted(name)} has no dtype or shape`);
    const { dtype, bigEndian } = element;
    const source = await this.bytes(data, name);
    const fault = sizeFault(name, { dtype, shape, source });
    if (fault) throw this.damaged(fault);
    return { name, values: { dtype, shape, source, strides, bigEndian } };
  }

  /** `numbers` is called only if the file may still spend that much. */
  async list(shape: number[], name: string, numbers: () => Float64Array): Promise<Entry> {
    this.spend(name, REPEATS.factor * denseBytes({ dtype: FLOAT64, shape }));
    return {
      name,
      values: { dtype: FLOAT64, shape, source: this.hold(await spool(this.label, [bytesOf(numbers())])) },
    };
  }

  close(): void {
    this.hold(undefined);
  }
}
