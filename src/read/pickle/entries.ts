/** Turns what a pickle holds into entries. */

import { type Source, slice } from "../../bytes/source.js";
import type { Listed } from "../../model/quantised.js";
import { findDtype } from "../../tensor/dtypes.js";
import { aliasEntry, dotted, type Entry, type SavedRecord, standIns } from "../reader.js";
import { skip, unread } from "../skips.js";
import { type Leaf, Search } from "./leaves.js";
import { unpickle } from "./machine.js";
import type { Pickled, PyObject } from "./objects.js";
import { Opener, type PickleFile } from "./opener.js";
import { outlineOf } from "./subclasses.js";

type ListedTensor = Listed & { tensor: PyObject };

/** Gives whether there were any. */
export async function* pickledEntries(root: Pickled, prefix: string, file: PickleFile): AsyncGenerator<Entry, boolean> {
  const { context } = file;
  const opener = new Opener(file);
  const search = new Search(opener);
  search.visit(root, prefix, 0);
  const { leaves, payloads } = search;
  const byName = new Map(leaves.map((leaf) => [leaf.name, leaf]));
  const originalOf = (leaf: Leaf): Leaf => (leaf.aliasOf === undefined ? leaf : (byName.get(leaf.aliasOf) ?? leaf));
  const readAs = standIns(context);

  function entryOf(leaf: Leaf): Entry | Promise<Entry> {
    const { name, aliasOf } = leaf;
    if (!context.wants(name)) return leaf.open ? { name } : leaf;
    const owner = aliasOf === undefined ? undefined : readAs(name, aliasOf);
    if (owner !== undefined) return aliasEntry(name, owner);
    const original = originalOf(leaf);
    return original.open?.(name) ?? { ...original, name };
  }

  const tensors = new Map<Leaf, ListedTensor>();
  for (const leaf of leaves) {
    const { tensor } = originalOf(leaf);
    const outline = outlineOf(tensor);
    if (tensor && outline)
      tensors.set(leaf, { name: leaf.name, dtype: findDtype("name", outline.dtype), shape: outline.shape, tensor });
  }
  try {
    const open = ({ tensor, name }: ListedTensor): Promise<Entry> => opener.part(tensor, name);
    const joined = await context.join({ tensors: [...tensors.values()], open }, context);
    for (const leaf of leaves) {
      const tensor = tensors.get(leaf);
      const entries = tensor && joined.get(tensor);
      if (entries) yield* entries;
      else yield entryOf(leaf);
    }
    for (const [key, { size }] of file.storages ?? []) {
      if (size > 0 && !payloads.storages.has(key))
        yield { name: dotted(prefix, `storage-${key}`), skip: unread("storage that no tensor uses", size) };
    }
    return leaves.length > 0;
  } finally {
    opener.close();
  }
}

/** The data of an NPY array of Python objects, which is a pickle at the start of `body`. */
export function objectArray(body: Source): SavedRecord {
  const { root, length } = unpickle(body);
  return {
    length,
    async *read(context, name = "") {
      const hasArrays = yield* pickledEntries(root, name, { source: slice(body, 0, length), context });
      if (!hasArrays && name !== "") yield { name, skip: skip("not-floating", "Python objects, without arrays") };
    },
  };
}
