/** Quantised weights that a PyTorch file keeps as plain tensors: codes in one, and scales in another beside it. */

import { groupBy, sumOf } from "../../support/collections.js";
import { findDtype } from "../../tensor/dtypes.js";
import { product } from "../../tensor/shape.js";
import { storedBytes } from "../../tensor/values.js";
import type { Held } from "../held.js";
import { isActivationScale, isScaleName, isSparseName, leafOf, looksLikeCodes, prefixOf } from "../quantised-names.js";
import type { Member, ReadContext } from "../reader.js";
import type { StoredTensor } from "../safetensors/header.js";
import { skip, unread } from "../skips.js";
import { asStoredTensor, isShard, torchShards } from "./shards.js";
import type { Outline } from "./subclasses.js";

type Named = Outline & { name: string };

/** Away from any codes, other scales are far more often learned ones. */
const SURELY_A_PART =
  /^weight[_.]|_(scale_inv|proj_scale|scales)$|^(scale_(weight|packed)|bitmask|row_offsets|shape|meta)$/;

function isScales({ name }: { name: string }): boolean {
  return isScaleName(leafOf(name)) && !isActivationScale(leafOf(name));
}

function isCodes({ name, dtype: dtypeName, shape }: Named): boolean {
  const dtype = findDtype("name", dtypeName);
  if (!dtype || isScales({ name })) return false;
  return isSparseName(leafOf(name)) || (product(shape) > 0 && looksLikeCodes(name, { dtype, shape }));
}

function isPart(tensor: Named): boolean {
  const leaf = leafOf(tensor.name);
  const isTileScales = leaf === "scale" && tensor.shape.length === 2;
  return isCodes(tensor) || isTileScales || isActivationScale(leaf) || (isScaleName(leaf) && SURELY_A_PART.test(leaf));
}

/** The codes and the scales of each layer that has both. In one of a model's shards, either may be in another. */
export function quantisedParts<Tensor extends Named>(tensors: Tensor[], context: ReadContext): Tensor[] {
  if (context.asStored || !tensors.some(isPart)) return [];
  const hasOthers = isShard(context);
  return [...groupBy(tensors, ({ name }) => prefixOf(name)).values()]
    .filter((layer) => (hasOthers ? layer.some(isPart) : layer.some(isCodes) && layer.some(isScales)))
    .flatMap((layer) => layer.filter((tensor) => isCodes(tensor) || isScaleName(leafOf(tensor.name))));
}

function unreadLayer(layer: Member[]): Member[] {
  const scales = layer.filter(({ name }) => isScaleName(leafOf(name)));
  const codes = layer.filter((member) => !scales.includes(member));
  if (codes.length === 0) return layer;
  const bytesOf = (members: Member[]): number => sumOf(members, ({ values }) => (values ? storedBytes(values) : 0));
  return layer.map((member) => {
    if (member.skip) return member;
    const partOf = codes[0].name;
    if (!codes.includes(member)) return { ...member, partOf, skip: skip("quantisation", "part of an unread weight") };
    const bytes = bytesOf(member === codes[0] ? [member, ...scales] : [member]);
    return { ...member, skip: unread("quantised, and stored in shards or as views", bytes) };
  });
}

/**
 * What stands for those parts, once they are open: the real weights, by the rules of safetensors, or else unread ones.
 * The result gives a layer's members for the first of its parts that asks, and nothing for the others.
 * What is opened in other shards is kept in `held`.
 */
export async function weightsOfParts(
  parts: Member[],
  context: ReadContext,
  held: Held,
): Promise<(part: string) => Member[]> {
  const tensors: StoredTensor[] = [];
  const members: Member[] = [];
  for (const layer of groupBy(parts, ({ name }) => prefixOf(name)).values()) {
    const stored = layer.flatMap((member) => asStoredTensor(member) ?? []);
    if (stored.length === layer.length) for (const tensor of stored) tensors.push(tensor);
    else for (const member of unreadLayer(layer)) members.push(member);
  }
  if (tensors.length > 0) {
    const { quantisedMembers } = await import("../safetensors/quantised.js");
    for (const member of await quantisedMembers({ tensors, metadata: {} }, torchShards(context, held), context))
      members.push({ ...member, unordered: false });
  }
  // A name can lose its last part in decoding, as `mlp1_weight.blocks` does.
  const layers = new Set(parts.map(({ name }) => prefixOf(name)));
  const byLayer = groupBy(members, ({ name }) =>
    layers.has(`${name}.`) && !layers.has(prefixOf(name)) ? `${name}.` : prefixOf(name),
  );
  return (part) => byLayer.get(prefixOf(part))?.splice(0) ?? [];
}
