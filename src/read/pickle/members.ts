/** Turns what a pickle holds into members. */

import { dotted, type Member, type ReadContext } from "../reader.js";
import { unread } from "../skips.js";
import { quantisedParts, weightsOfParts } from "../torch/codes-and-scales.js";
import { type Outline, outlineOf } from "../torch/subclasses.js";
import { findLeaves, type Leaf } from "./leaves.js";
import type { Pickled, PyObject } from "./objects.js";
import { Opener, type PickleFile } from "./opener.js";

type TensorLeaf = Outline & { name: string; leaf: Leaf; object: PyObject };

/** The leaves that are tensors, under any of their names. */
function tensorsAmong(leaves: Leaf[], byName: Map<string, Leaf>): TensorLeaf[] {
  return leaves.flatMap((leaf) => {
    const original = leaf.kind === "alias" ? byName.get(leaf.of) : leaf;
    if (original?.kind !== "tensor") return [];
    const outline = outlineOf(original.object);
    return outline ? { ...outline, name: leaf.name, leaf, object: original.object } : [];
  });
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

export async function* pickledMembers(root: Pickled, name: string, file: PickleFile): AsyncGenerator<Member> {
  const { source, context } = file;
  const isCheckpoint = file.storages !== undefined;
  const { leaves, storages } = findLeaves(root, name, { label: source.label, context, isCheckpoint });
  const byName = new Map(leaves.map((leaf) => [leaf.name, leaf]));
  const resolve = withStandIns(byName, context);
  const opener = new Opener(file);
  try {
    const parts = quantisedParts(tensorsAmong(leaves, byName), context);
    const opened: Member[] = [];
    for (const { object, name } of parts) opened.push(await opener.part(object, name));
    const weightsFor = await weightsOfParts(opened, context, opener.parts);
    const partLeaves = new Set(parts.map(({ leaf }) => leaf));
    for (const leaf of leaves) {
      if (partLeaves.has(leaf)) yield* weightsFor(leaf.name);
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
