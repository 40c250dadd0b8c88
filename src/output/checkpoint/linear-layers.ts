/**
 * The tensors that a compressed-tensors checkpoint holds packed: the weights of `nn.Linear` in a model's blocks. The
 * table of architectures lists them. For a model outside it they are guessed from their names.
 */

import type { FileEntry } from "../../inputs/inputs.js";
import { type HeldTensor, isTensor } from "../../inputs/open-tensors.js";
import {
  expertsOf,
  fusedNameOf,
  isAmongExperts,
  isConv1D,
  isInMultiheadAttention,
  kindOfLayer,
  layerOf,
} from "../../model/layers.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { listedNames, quoted } from "../../support/text.js";
import { countOf } from "../../tensor/values.js";
import { hasLayer, type Model, tiesHead } from "./architecture.js";
import { verifiedArchitecture } from "./loading.js";

/** Why a checkpoint keeps a tensor unpacked. */
type NotPacked = "embedding" | "head" | "not-linear" | "outside-blocks" | "router" | "tied" | "vector";

export interface LinearLayer {
  tensor: HeldTensor;
  /** Layers with the same one become one matrix in an engine, so they also share NVFP4's scale for the tensor. */
  fused: string;
  /** Layers with the same one share a cast: those that are fused, and all of a layer's experts. */
  group: string;
}

export interface LinearLayers {
  layers: LinearLayer[];
  /** Every other tensor, with why it is not packed. */
  kept: Map<HeldTensor, NotPacked>;
}

function whyKept(
  tensor: HeldTensor,
  model: Model,
  names: Set<string>,
  shared: Set<string | undefined>,
): NotPacked | undefined {
  const { name, values } = tensor;
  const layer = layerOf(tensor);
  const kind = kindOfLayer(layer);
  if (values.shape.length < 2) return "vector";
  if (values.shape.length > 2 || layer === name) return "not-linear";
  if (kind === "router") return "router";
  if (kind === "head") return shared.has(name) || tiesHead(model) ? "tied" : "head";
  const looksLinear = kind === "linear" && !isInMultiheadAttention(layer, names);
  const isPackable = model.architecture ? hasLayer(model.architecture, layer) : looksLinear;
  if (isPackable) return shared.has(name) ? "tied" : undefined;
  if (looksLinear) return "outside-blocks";
  return kind === "embedding" ? "embedding" : "not-linear";
}

function linearLayerOf(tensor: HeldTensor): LinearLayer {
  const layer = layerOf(tensor);
  const fused = fusedNameOf(layer);
  return { tensor, fused, group: expertsOf(layer) ?? fused };
}

function refuseUnknownLayers({ layers, kept }: LinearLayers, { architecture }: Model): void {
  const unknown = [...kept.keys()].filter(
    (tensor) => ["not-linear", "outside-blocks"].includes(kept.get(tensor) ?? "") && !isAmongExperts(tensor.name),
  );
  const known = sumOf(layers, ({ tensor }) => countOf(tensor.values));
  if (known > (architecture ? 0 : sumOf(unknown, ({ values }) => countOf(values)))) return;
  const found =
    unknown.length > 0 ? `Most of its weights are in tensors such as ${listedNames(unknown)}` : "It has none";
  throw new InputError(
    `cannot tell this model's linear layers, which are all that a compressed-tensors checkpoint quantises. ${found}.\n` +
      "Use --to fp16 or bf16, or write the rounded values to one file.",
  );
}

export function refuseConv1D(entries: readonly FileEntry[]): void {
  const conv1D = entries.filter(isTensor).find(({ name, values }) => isConv1D(name, values.shape));
  if (!conv1D) return;
  throw new InputError(
    `${quoted(conv1D.name)} belongs to a Conv1D layer, as in GPT-2, and compressed-tensors quantises only linear layers.\n` +
      "Use --to fp16 or bf16, or write the rounded values to one file.",
  );
}

/** `entries` are the whole model's, with its aliases, which tell what is tied. */
export function linearLayers(entries: readonly FileEntry[], model: Model): LinearLayers {
  const names = new Set(entries.map(({ name }) => name));
  const shared = new Set(entries.map(({ aliasOf }) => aliasOf));
  const found: LinearLayers = { layers: [], kept: new Map() };
  for (const tensor of entries.filter(isTensor)) {
    const reason = whyKept(tensor, model, names, shared);
    if (reason) found.kept.set(tensor, reason);
    else found.layers.push(linearLayerOf(tensor));
  }
  refuseUnknownLayers(found, model);
  return found;
}

/** Refuses a model that cannot be packed or, if `isVerified`, one that is not known to load so. */
export function packableLayers(entries: readonly FileEntry[], model: Model, isVerified: boolean): LinearLayers {
  refuseConv1D(entries);
  if (isVerified) verifiedArchitecture(model);
  return linearLayers(entries, model);
}
