/** Quantised weights that a PyTorch file keeps as plain tensors: codes in one, and scales in another beside it. */

import { groupBy, sumOf } from "../../support/collections.js";
import { findDtype } from "../../tensor/dtypes.js";
import { product } from "../../tensor/shape.js";
import { storedBytes } from "../../tensor/values.js";
import { isActivationScale, isScaleName, looksLikeCodes, prefixOf } from "../quantised-names.js";
import type { Member, ReadContext } from "../reader.js";
import type { StoredTensor } from "../safetensors/header.js";
import { skip, unread } from "../skips.js";
import type { Outline } from "./subclasses.js";

type Named = Outline & { name: string };

function leafOf(name: string): string {
  return name.slice(prefixOf(name).length);
}

function isScales({ name }: { name: string }): boolean {
  return isScaleName(leafOf(name)) && !isActivationScale(leafOf(name));
}

function isCodes({ name, dtype: dtypeName, shape }: Named): boolean {
  const dtype = findDtype("name", dtypeName);
  return dtype !== undefined && product(shape) > 0 && !isScales({ name }) && looksLikeCodes(name, { dtype, shape });
}

/** The codes and the scales of each layer that has both. In one of a model's shards, the scales may be in another. */
export function quantisedParts<Tensor extends Named>(tensors: Tensor[], { asStored, fileName }: ReadContext): Tensor[] {
  if (asStored || !tensors.some(isCodes)) return [];
  const isShard = /-\d+-of-\d+\./.test(fileName);
  return [...groupBy(tensors, ({ name }) => prefixOf(name)).values()]
    .filter((layer) => layer.some(isCodes) && (isShard || layer.some(isScales)))
    .flatMap((layer) => layer.filter((tensor) => isCodes(tensor) || isScaleName(leafOf(tensor.name))));
}

/** Undefined unless safetensors would store it in the same bytes. */
function asStoredTensor({ name, values }: Member): StoredTensor | undefined {
  if (!values || values.encoding || values.strides || values.bigEndian || values.negated) return undefined;
  const { dtype, shape, source } = values;
  return dtype.safetensors ? { name, dtype: dtype.safetensors, shape, source } : undefined;
}

function unreadLayer(layer: Member[]): Member[] {
  const codes = layer.filter(({ name }) => !isScaleName(leafOf(name)));
  const bytesOf = (members: Member[]): number => sumOf(members, ({ values }) => (values ? storedBytes(values) : 0));
  return layer.map((member) => {
    if (member.skip) return member;
    const partOf = codes[0]?.name;
    if (!codes.includes(member)) return { ...member, partOf, skip: skip("quantisation", "part of an unread weight") };
    const bytes = bytesOf(member === codes[0] ? layer.filter((part) => !codes.slice(1).includes(part)) : [member]);
    return { ...member, skip: unread("quantised, and stored in shards or as views", bytes) };
  });
}

/**
 * What stands for those parts, once they are open: the real weights, by the rules of safetensors, or else unread ones.
 * The result gives a layer's members for the first of its parts that asks, and nothing for the others.
 */
export async function weightsOfParts(parts: Member[], context: ReadContext): Promise<(part: string) => Member[]> {
  const tensors: StoredTensor[] = [];
  const members: Member[] = [];
  for (const layer of groupBy(parts, ({ name }) => prefixOf(name)).values()) {
    const stored = layer.flatMap((member) => asStoredTensor(member) ?? []);
    if (stored.length === layer.length) for (const tensor of stored) tensors.push(tensor);
    else for (const member of unreadLayer(layer)) members.push(member);
  }
  if (tensors.length > 0) {
    const { quantisedMembers } = await import("../safetensors/quantised.js");
    for (const member of quantisedMembers({ tensors, metadata: {} }, context))
      members.push({ ...member, unordered: false });
  }
  // A name can lose its last part in decoding, as `mlp1_weight.blocks` does.
  const layers = new Set(parts.map(({ name }) => prefixOf(name)));
  const byLayer = groupBy(members, ({ name }) =>
    layers.has(`${name}.`) && !layers.has(prefixOf(name)) ? `${name}.` : prefixOf(name),
  );
  return (part) => byLayer.get(prefixOf(part))?.splice(0) ?? [];
}
