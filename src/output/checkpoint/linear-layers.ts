/**
 * The tensors that a compressed-tensors checkpoint holds packed: the weights of `nn.Linear` in a model's blocks. The
 * table of architectures lists them. For a model outside it they are guessed from their names.
 */

import type { FileEntry } from "../../inputs/inputs.js";
import { type HeldTensor, isTensor } from "../../inputs/open-tensors.js";
import {
  isAmongExperts,
  isConv1D,
  isInMultiheadAttention,
  kindOfLayer,
  layerOf,
  templateOf,
} from "../../model/layers.js";
import { InputError } from "../../support/errors.js";
import { listedNames, quoted } from "../../support/text.js";
import { verifiedArchitecture } from "./loading.js";
import { type Model, tiesHead } from "./model.js";
import { valuesIn } from "./storage.js";
import type { Architecture } from "./table-row.js";

type NotPacked = "embedding" | "head" | "not-linear" | "outside-blocks" | "router" | "tied" | "vector";

export interface LinearLayers {
  layers: HeldTensor[];
  /** Every other tensor, with why it is not packed. */
  kept: Map<HeldTensor, NotPacked>;
}

const WAYS_ON = "Use --to fp16 or bf16, or write the rounded values to one file.";

/** A model that was loaded and saved again may have the new names in its file. */
function hasLayer({ layers, renamed = {}, prefix }: Architecture, layer: string): boolean {
  const template = templateOf(layer, prefix);
  return layers.includes(template) || Object.values(renamed).some((names) => names.includes(template));
}

function whyKept(tensor: HeldTensor, isTied: boolean, model: Model, names: Set<string>): NotPacked | undefined {
  const { name, values } = tensor;
  const layer = layerOf(tensor);
  const kind = kindOfLayer(layer);
  if (values.shape.length < 2) return "vector";
  if (values.shape.length > 2 || layer === name) return "not-linear";
  if (kind === "router") return "router";
  if (kind === "head") return isTied || tiesHead(model) ? "tied" : "head";
  const looksLinear = kind === "linear" && !isInMultiheadAttention(layer, names);
  const isPackable = model.architecture ? hasLayer(model.architecture, layer) : looksLinear;
  if (isPackable) return isTied ? "tied" : undefined;
  if (looksLinear) return "outside-blocks";
  return kind === "embedding" ? "embedding" : "not-linear";
}

/**
 * `entries` are the whole model's, with its aliases, which tell what is tied. Refuses a model that cannot be packed
 * or, unless `isUnverified`, one that is not known to load so.
 */
export function linearLayers(entries: readonly FileEntry[], model: Model, isUnverified?: boolean): LinearLayers {
  const tensors = entries.filter(isTensor);
  const conv1D = tensors.find(({ name, values }) => isConv1D(name, values.shape));
  if (conv1D) {
    throw new InputError(
      `${quoted(conv1D.name)} belongs to a Conv1D layer, as in GPT-2, and compressed-tensors quantises only linear layers.\n${WAYS_ON}`,
    );
  }
  if (!isUnverified) verifiedArchitecture(model);

  const names = new Set(entries.map(({ name }) => name));
  const tied = new Set(entries.map(({ aliasOf }) => aliasOf));
  const kept: LinearLayers["kept"] = new Map();
  const unknown: HeldTensor[] = [];
  for (const tensor of tensors) {
    const reason = whyKept(tensor, tied.has(tensor.name), model, names);
    if (reason) kept.set(tensor, reason);
    if ((reason === "not-linear" || reason === "outside-blocks") && !isAmongExperts(tensor.name)) unknown.push(tensor);
  }
  const layers = tensors.filter((tensor) => !kept.has(tensor));
  if (valuesIn(layers) > (model.architecture ? 0 : valuesIn(unknown))) return { layers, kept };
  const found =
    unknown.length > 0 ? `Most of its weights are in tensors such as ${listedNames(unknown)}` : "It has none";
  throw new InputError(
    `cannot tell this model's linear layers, which are all that a compressed-tensors checkpoint quantises. ${found}.\n${WAYS_ON}`,
  );
}
