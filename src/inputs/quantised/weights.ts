/** Sorts a file's tensors into quantised weights, what belongs to those, and the rest. */

import {
  COMFY_PARTS,
  isActivationScale,
  isPartName,
  isScaleName,
  isSparseName,
  type Listed,
  leafOf,
  looksLikeCodes,
  packedSchemeOf,
  packingOf,
  weightNameOf,
} from "../../model/quantised.js";
import type { Entry, Joined, Listing, ReadContext } from "../../read/reader.js";
import { skip, unread } from "../../read/skips.js";
import { sumOf } from "../../support/collections.js";
import { product } from "../../tensor/shape.js";
import { type PackedValues, storedBytes } from "../../tensor/values.js";
import { type Candidate, Undecodable } from "./candidate.js";
import { sparseTensor, tiledSchemeOf } from "./compressed-tensors.js";
import { type Layer, layersOf } from "./layers.js";
import { quantizationConfig } from "./model-files.js";
import { scaledWeight } from "./schemes.js";

/** What the whole file or model says. */
interface Model {
  config(): Candidate["config"];
  metadata: Candidate["metadata"];
  hasUnknownShards: boolean;
  /** Whether a tensor is in the file that is being read, and not in another shard. */
  isOwn(tensor: Listed | undefined): boolean;
  wants(name: string): boolean;
}

/** Whether something says that codes without scales are not what they seem. */
function expectsScales({ config, hasUnknownShards }: Model): boolean {
  return config().quant_method !== undefined || hasUnknownShards;
}

function standsForWeight(tensor: Listed, leaf: string, { tensors, missingShard }: Layer, model: Model): boolean {
  if (isSparseName(leaf))
    return [...tensors.keys()].some(isScaleName) || missingShard !== undefined || expectsScales(model);
  // These are known by the tensors beside them, whatever their type: under FSDP, bitsandbytes packs into floats.
  if (tiledSchemeOf(leaf, tensors) || packedSchemeOf(leaf, tensors)) return true;
  return !isScaleName(leaf) && product(tensor.shape) > 0 && looksLikeCodes(tensor);
}

function sparseWeight(candidate: Candidate, name: string, model: Model): PackedValues | undefined {
  const isRead = model.isOwn(candidate.layer.tensors.get(candidate.leaf)) && model.wants(name);
  const sparse = sparseTensor(candidate, isRead);
  if (product(sparse.shape) === 0 || !looksLikeCodes({ ...sparse, name })) return sparse;
  const scaled = scaledWeight({ ...candidate, leaf: "weight" }, sparse);
  const mayBeValues = sparse.dtype.kind === "float" && !expectsScales(model);
  return scaled ?? (mayBeValues ? sparse : undefined);
}

/** Undefined if it is in no scheme that we decode, and `Undecodable` if it only starts out as one. */
function weightOf(layer: Layer, leaf: string, name: string, model: Model): PackedValues | Undecodable | undefined {
  if (layer.missingShard || packedSchemeOf(leaf, layer.tensors)) return undefined;
  const candidate = { layer, leaf, config: model.config(), metadata: model.metadata };
  try {
    if (isSparseName(leaf)) return sparseWeight(candidate, name, model);
    return (tiledSchemeOf(leaf, layer.tensors) ?? scaledWeight)(candidate);
  } catch (error) {
    if (error instanceof Undecodable) return error;
    throw error;
  }
}

/** Why codes that were not decoded still stand for a weight, if they do. */
function whyUnread(layer: Layer, leaf: string, hasScales: boolean, model: Model): string | undefined {
  const scheme = packedSchemeOf(leaf, layer.tensors, model.config().quant_method);
  if (scheme) return `${scheme} weight`;
  if (layer.missingShard) return `quantised with parts in the missing shard ${layer.missingShard}`;
  if (hasScales && !isSparseName(leaf)) return "quantised with scales in a layout that is not known";
  const isExpected = expectsScales(model) || packingOf(leaf) === "packed" || isSparseName(leaf);
  return isExpected ? "quantised with scales that were not found" : undefined;
}

function companion(entry: Entry, partOf: string | undefined, reason: string): Entry[] {
  return [{ ...entry, skip: skip("quantisation", reason), partOf }];
}

function bytesOf({ values, skip }: Entry): number {
  return values ? storedBytes(values) : (skip?.bytes ?? 0);
}

/** What stands for each of a layer's leaves that is not a plain tensor. `weights` are the leaves of its codes. */
function sortLayer(layer: Layer, weights: Set<string>, model: Model): Map<string, Entry[]> {
  const sorted = new Map<string, Entry[]>();
  const undecoded: { leaf: string; codes: Entry; fault?: string }[] = [];
  const owners: string[] = [];
  for (const [leaf, codes] of layer.opened) {
    if (!weights.has(leaf)) continue;
    const name = weightNameOf(codes.name);
    const values = weightOf(layer, leaf, name, model);
    if (!values || values instanceof Undecodable) {
      undecoded.push({ leaf, codes, fault: values?.message });
      continue;
    }
    // The weight's own shard may not be among the inputs, so a part that is away from it is listed.
    const isHere = model.isOwn(layer.tensors.get(leaf));
    for (const part of values.parts)
      sorted.set(
        leafOf(part.name),
        isHere ? [] : companion({ name: part.name }, name, "part of a weight in another shard"),
      );
    sorted.set(leaf, [{ name, unordered: codes.unordered, values }]);
    owners.push(name);
  }

  const scales = [...layer.opened].filter(
    ([leaf]) => isScaleName(leaf) && !isActivationScale(leaf) && !sorted.has(leaf),
  );
  const hasScales = scales.length > 0;
  for (const { leaf, codes, fault } of undecoded) {
    const reason = fault ?? whyUnread(layer, leaf, hasScales, model);
    if (!reason) continue;
    const parts = scales.splice(0);
    const bytes = bytesOf(codes) + sumOf(parts, ([, part]) => bytesOf(part));
    sorted.set(leaf, [{ ...codes, skip: unread(reason, bytes) }]);
    for (const [partLeaf, part] of parts) sorted.set(partLeaf, companion(part, codes.name, "part of an unread weight"));
    owners.push(codes.name);
  }

  const owner = owners.at(0);
  for (const [leaf, entry] of layer.opened) {
    if (leaf === COMFY_PARTS.marker) sorted.set(leaf, companion(entry, undefined, "ComfyUI's marker"));
    else if (owner === undefined) continue;
    else if (leaf === COMFY_PARTS.settings) sorted.set(leaf, companion(entry, owner, "ComfyUI's settings"));
    else if (isActivationScale(leaf)) sorted.set(leaf, companion(entry, owner, "scale for activations"));
  }
  return sorted;
}

export async function joinWeights<Tensor extends Listed>(
  listing: Listing<Tensor>,
  context: ReadContext,
): Promise<Joined> {
  const { layers, hasUnknownShards } = await layersOf(listing.tensors, context);
  const own = new Set<Listed | undefined>(listing.tensors);
  const isOwn = (tensor: Listed | undefined): tensor is Tensor => own.has(tensor);
  let known: Candidate["config"] | undefined;
  const config = (): Candidate["config"] => (known ??= quantizationConfig(context));
  const model = { config, metadata: listing.metadata ?? {}, hasUnknownShards, isOwn, wants: context.wants };
  const joined: Joined = new Map();
  for (const layer of layers) {
    const weights = new Set<string>();
    for (const [leaf, tensor] of layer.tensors) if (standsForWeight(tensor, leaf, layer, model)) weights.add(leaf);
    for (const [leaf, tensor] of layer.tensors) {
      const isNeeded = weights.has(leaf) || (weights.size > 0 && isPartName(leaf)) || leaf === COMFY_PARTS.marker;
      if (isNeeded && isOwn(tensor)) layer.opened.set(leaf, context.held.keep(await listing.open(tensor)));
    }
    const sorted = sortLayer(layer, weights, model);
    for (const [leaf, tensor] of layer.tensors) {
      const entries = sorted.get(leaf);
      if (entries) joined.set(tensor, entries);
    }
  }
  return joined;
}
