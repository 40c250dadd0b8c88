/** What a reader of one kind of container is given, and what it gives. */

import type { Source } from "../bytes/source.js";
import type { ZipContext } from "../bytes/zip.js";
import type { Listed } from "../model/quantised.js";
import type { Dtype } from "../tensor/dtypes.js";
import type { Values } from "../tensor/values.js";
import type { Held } from "./held.js";
import type { Header } from "./recording/format.js";
import { type Skip, skip } from "./skips.js";

export interface Recording {
  header: Header;
  text: Source;
}

/** One entry of a container. Its source stays open until the next entry is asked for; `retain` keeps it longer. */
export interface Entry {
  /** Dotted. Empty for a file's lone array. */
  name: string;
  /** Absent when the entry has no values that we can address. */
  values?: Values;
  /** In place of values, one rank's whole recording. */
  recording?: Recording;
  /** Why the entry is not scanned. */
  skip?: Skip;
  /** The name of the earlier entry that this one is tied to. */
  aliasOf?: string;
  /** The quantised weight that this scale or setting belongs to. */
  partOf?: string;
  /** Set when the container does not keep the order in which its entries were given. */
  unordered?: boolean;
}

export interface RawLayout {
  dtype?: Dtype;
  shape?: number[];
  offset?: number;
}

export type Scalar = number | string | boolean;

export interface Siblings {
  /** The file's own name, without its folder. */
  fileName: string;
  /** A file in this one's folder or below it, if it is there. A path that leads out is refused. */
  openSibling(relativePath: string): Source | undefined;
}

/** A container whose tensors can be opened in any order. What `open` gives may close at its next call. */
export interface Listing<Tensor extends Listed> {
  tensors: Tensor[];
  open(tensor: Tensor): Entry | Promise<Entry>;
  metadata?: Record<string, unknown>;
}

/** What stands for each tensor that is not a plain one. That is nothing for a part that is read with its weight. */
export type Joined = Map<Listed, Entry[]>;

export interface ReadContext extends Siblings, RawLayout, ZipContext {
  /** Codes and scales are wanted as tensors of their own. */
  asStored?: boolean;
  /** Puts the codes of quantised weights together with their scales. */
  join<Tensor extends Listed>(listing: Listing<Tensor>, context: ReadContext): Promise<Joined>;
  /** What stays open until the file has been read, as its siblings do. */
  held: Held;
  /** Whether the caller will use an entry. A reader may save itself work on the others. */
  wants(name: string): boolean;
  warn(code: string, message: string): void;
  /** Is told of the lone numbers and strings among the tensors, such as an optimizer's learning rate. */
  note?(name: string, value: Scalar): void;
}

export type Entries = AsyncIterable<Entry> | Iterable<Entry>;

/** What one call of `torch.save`, `pickle.dump` or `np.savez` wrote. */
export interface SavedRecord {
  length: number;
  read(context: ReadContext, name?: string): Entries;
}

/** The files that make one container together, by their paths from the folder of the one that was asked. */
export interface Parts {
  /** The name of the file that is read for all of them, when that is another one in the same folder. */
  lead?: string;
  /** Those that the lead opens. They are not inputs of their own, and no output may replace them. */
  others: string[];
}

/** What a reader's module exports. */
export interface Reader {
  read(source: Source, context: ReadContext): Entries;
  /** For a kind whose container can be several files. Gives nothing when this file is all of it. */
  partsOf?(source: Source, siblings: Siblings): Parts | undefined;
}

export function dotted(prefix: string, key: string | number): string {
  return prefix === "" ? String(key) : `${prefix}.${key}`;
}

export function aliasEntry(name: string, aliasOf: string): Entry {
  return { name, aliasOf, skip: skip("alias", `alias of ${aliasOf}`) };
}

/**
 * A filter can leave out a tensor under its own name. The first of its aliases that is wanted then stands in for it.
 * The function gives the other name that a wanted alias is read under, or nothing if the alias is that stand-in.
 */
export function standIns({ wants }: ReadContext): (alias: string, original: string) => string | undefined {
  const chosen = new Map<string, string>();
  return (alias, original) => {
    const owner = wants(original) ? original : chosen.get(original);
    if (owner === undefined) chosen.set(original, alias);
    return owner;
  };
}
