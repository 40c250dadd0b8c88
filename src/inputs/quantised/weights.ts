/** Sorts a file's tensors into quantised weights, what belongs to those, and the rest. */

import * as names from "../../model/quantised.js";
import type { Entry, Joined, Listing, ReadContext } from "../../read/reader.js";
import { skip, unread } from "../../read/skips.js";
import { sumOf } from "../../support/collections.js";
import { product } from "../../tensor/shape.js";
import { type PackedValues, storedBytes } from "../../tensor/values.js";
import { sparseTensor, tiledSchemeOf } from "./compressed-tensors.js";
import { type Layer, layersOf, Undecodable } from "./layers.js";
import { scaledWeight } from "./schemes.js";

/** Whether something says that codes without scales are not what they seem. */
function expectsScales({ model }: Layer): boolean {
  return model.config().quant_method !== undefined || model.hasUnknownShards;
}

function standsForWeight(layer: Layer, leaf: string, tensor: names.Listed): boolean {
  const { tensors, missingShard } = layer;
  if (names.isSparseName(leaf))
    return [...tensors.keys()].some(names.isScaleName) || missingShard !== undefined || expectsScales(layer);
  // These are known by the tensors beside them, whatever their type: under FSDP, bitsandbytes packs into floats.
  if (tiledSchemeOf(layer, leaf) || names.packedSchemeOf(leaf, tensors)) return true;
  return !names.isScaleName(leaf) && product(tensor.shape) > 0 && names.looksLikeCodes(tensor);
}

function sparseWeight(layer: Layer, leaf: string, name: string, { wants }: ReadContext): PackedValues | undefined {
  const sparse = sparseTensor(layer, leaf, !layer.elsewhere.has(leaf) && wants(name));
  if (product(sparse.shape) === 0 || !names.looksLikeCodes({ ...sparse, name })) return sparse;
  const mayBeValues = sparse.dtype.kind === "float" && !expectsScales(layer);
  return scaledWeight(layer, "weight", sparse) ?? (mayBeValues ? sparse : undefined);
}

/** Undefined if it is in no scheme that we decode, and the reason if it only starts out as one. */
function weightOf(layer: Layer, leaf: string, name: string, context: ReadContext): PackedValues | string | undefined {
  if (layer.missingShard || names.packedSchemeOf(leaf, layer.tensors)) return undefined;
  // A damaged config is refused even where the scheme has no need of it.
  layer.model.config();
  try {
    if (names.isSparseName(leaf)) return sparseWeight(layer, leaf, name, context);
    return (tiledSchemeOf(layer, leaf) ?? scaledWeight)(layer, leaf);
  } catch (error) {
    if (error instanceof Undecodable) return error.message;
    throw error;
  }
}

/** Why codes that were not decoded still stand for a weight, if they do. */
function whyUnread(layer: Layer, leaf: string, hasScales: boolean): string | undefined {
  const scheme = names.packedSchemeOf(leaf, layer.tensors, layer.model.config().quant_method);
  if (scheme) return `${scheme} weight`;
  if (layer.missingShard) return `quantised with parts in the missing shard ${layer.missingShard}`;
  if (hasScales && !names.isSparseName(leaf)) return "quantised with scales in a layout that is not known";
  const isExpected = expectsScales(layer) || names.packingOf(leaf) === "packed" || names.isSparseName(leaf);
  return isExpected ? "quantised with scales that were not found" : undefined;
}

function companion(entry: Entry, partOf: string | undefined, reason: string): Entry[] {
  return [{ ...entry, skip: skip("quantisation", reason), partOf }];
}

function bytesOf({ values, skip }: Entry): number {
  return values ? storedBytes(values) : (skip?.bytes ?? 0);
}

/** What stands for each of a layer's leaves that is not a plain tensor. `weights` are the leaves of its codes. */
function sortLayer(layer: Layer, weights: Set<string>, context: ReadContext): Map<string, Entry[]> {
  const sorted = new Map<string, Entry[]>();
  const undecoded: { leaf: string; codes: Entry; fault?: string }[] = [];
  let owner: string | undefined;
  for (const [leaf, codes] of layer.opened) {
    if (!weights.has(leaf)) continue;
    const name = names.weightNameOf(codes.name);
    const isHere = !layer.elsewhere.has(leaf);
    const values = weightOf(layer, leaf, name, context);
    if (typeof values !== "object") {
      undecoded.push({ leaf, codes, fault: values });
      continue;
    }
    for (const part of values.parts) {
      // The weight's own shard may not be among the inputs, so a part that is away from it is listed.
      const listed = isHere ? [] : companion({ name: part.name }, name, "part of a weight in another shard");
      sorted.set(names.leafOf(part.name), listed);
    }
    sorted.set(leaf, [{ name, unordered: codes.unordered, values }]);
    owner ??= name;
  }

  const scales = [...layer.opened].filter(
    ([leaf]) => names.isScaleName(leaf) && !names.isActivationScale(leaf) && !sorted.has(leaf),
  );
  const hasScales = scales.length > 0;
  for (const { leaf, codes, fault } of undecoded) {
    const reason = fault ?? whyUnread(layer, leaf, hasScales);
    if (!reason) continue;
    const parts = scales.splice(0);
    const bytes = bytesOf(codes) + sumOf(parts, ([, part]) => bytesOf(part));
    sorted.set(leaf, [{ ...codes, skip: unread(reason, bytes) }]);
    for (const [partLeaf, part] of parts) sorted.set(partLeaf, companion(part, codes.name, "part of an unread weight"));
    owner ??= codes.name;
  }

  for (const [leaf, entry] of layer.opened) {
    if (leaf === names.COMFY_PARTS.marker) sorted.set(leaf, companion(entry, undefined, "ComfyUI's marker"));
    else if (owner === undefined) continue;
    else if (leaf === names.COMFY_PARTS.settings) sorted.set(leaf, companion(entry, owner, "ComfyUI's settings"));
    else if (names.isActivationScale(leaf)) sorted.set(leaf, companion(entry, owner, "scale for activations"));
  }
  return sorted;
}

export async function joinWeights(listing: Listing<names.Listed>, context: ReadContext): Promise<Joined> {
  const joined: Joined = new Map();
  for (const layer of await layersOf(listing, context)) {
    const weights = new Set<string>();
    for (const [leaf, tensor] of layer.tensors) if (standsForWeight(layer, leaf, tensor)) weights.add(leaf);
    for (const [leaf, tensor] of layer.tensors) {
      const isNeeded =
        weights.has(leaf) || (weights.size > 0 && names.isPartName(leaf)) || leaf === names.COMFY_PARTS.marker;
      if (isNeeded && !layer.elsewhere.has(leaf)) layer.opened.set(leaf, context.held.keep(await listing.open(tensor)));
    }
    const sorted = sortLayer(layer, weights, context);
    for (const [leaf, tensor] of layer.tensors) {
      const entries = sorted.get(leaf);
      if (entries) joined.set(tensor, entries);
    }
  }
  return joined;
}
