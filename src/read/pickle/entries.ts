/** Turns what a pickle holds into entries. */

import type { Listed } from "../../model/quantised.js";
import { findDtype } from "../../tensor/dtypes.js";
import { dotted, type Entry, type ReadContext } from "../reader.js";
import { unread } from "../skips.js";
import { findLeaves, type Leaf } from "./leaves.js";
import type { Pickled, PyObject } from "./objects.js";
import { Opener, type PickleFile } from "./opener.js";
import { outlineOf } from "./subclasses.js";

type TensorLeaf = Listed & { object: PyObject };

/** The leaves that are tensors, under any of their names. */
function tensorsAmong(leaves: Leaf[], byName: Map<string, Leaf>): Map<Leaf, TensorLeaf> {
  const tensors = new Map<Leaf, TensorLeaf>();
  for (const leaf of leaves) {
    const original = leaf.kind === "alias" ? byName.get(leaf.of) : leaf;
    if (original?.kind !== "tensor") continue;
    const { object } = original;
    const outline = outlineOf(object);
    if (outline)
      tensors.set(leaf, { name: leaf.name, dtype: findDtype("name", outline.dtype), shape: outline.shape, object });
  }
  return tensors;
}

/** When a tensor is left out under its first name, the first alias that is wanted stands in for it. */
function withStandIns(byName: Map<string, Leaf>, { wants }: ReadContext): (leaf: Leaf) => Leaf {
  const standIns = new Map<Leaf, string>();
  return (leaf) => {
    const { name } = leaf;
    const original = leaf.kind === "alias" ? byName.get(leaf.of) : undefined;
    if (!original || wants(original.name) || !wants(name)) return leaf;
    const standIn = standIns.get(original);
    if (standIn !== undefined) return { name, kind: "alias", of: standIn };
    standIns.set(original, name);
    return { ...original, name };
  };
}

export async function* pickledEntries(root: Pickled, name: string, file: PickleFile): AsyncGenerator<Entry> {
  const { source, context } = file;
  const isCheckpoint = file.storages !== undefined;
  const { leaves, storages } = findLeaves(root, name, { label: source.label, context, isCheckpoint });
  const byName = new Map(leaves.map((leaf) => [leaf.name, leaf]));
  const resolve = withStandIns(byName, context);
  const opener = new Opener(file);
  try {
    const tensors = tensorsAmong(leaves, byName);
    const open = ({ object, name }: TensorLeaf): Promise<Entry> => opener.part(object, name);
    const joined = await context.join({ tensors: [...tensors.values()], open }, context);
    for (const leaf of leaves) {
      const tensor = tensors.get(leaf);
      const entries = tensor && joined.get(tensor);
      if (entries) yield* entries;
      else yield await opener.open(resolve(leaf));
    }
    for (const [key, bytes] of file.storages?.sizes ?? []) {
      if (bytes > 0 && !storages.has(key))
        yield { name: dotted(name, `storage-${key}`), skip: unread("storage that no tensor uses", bytes) };
    }
  } finally {
    opener.close();
  }
}
