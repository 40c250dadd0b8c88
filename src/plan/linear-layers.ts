/**
 * The tensors that a compressed-tensors checkpoint can hold quantised, and that an engine can then load: the weights
 * of `nn.Linear`. A file does not record a layer's class, so they are told by the names that transformers gives them.
 */

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import type { FileMember } from "../inputs/inputs.js";
import { type HeldTensor, isTensor } from "../inputs/open-tensors.js";
import { isRecord, sumOf } from "../support/collections.js";
import { InputError } from "../support/errors.js";
import { listedNames, quoted } from "../support/text.js";
import { countOf } from "../tensor/values.js";
import { layerOf } from "../write/checkpoint/entries.js";
import { CONFIG_FILE, readConfig } from "../write/checkpoint/model-folder.js";
import type { KeptReason } from "./schema.js";

export interface LinearLayer {
  tensor: HeldTensor;
  /** Layers with the same one become one matrix in an engine, so they also share NVFP4's scale for the tensor. */
  fused: string;
  /** Layers with the same one share a cast: those that are fused, and all of a layer's experts. */
  group: string;
}

export interface LinearLayers {
  layers: LinearLayer[];
  /** Every other tensor, with why it stays as stored. */
  kept: Map<HeldTensor, KeptReason>;
}

/** The layers that engines join into one matrix, when they are in one module. */
const FUSED = [
  ["q_proj", "k_proj", "v_proj"],
  ["query", "key", "value"],
  ["query_proj", "key_proj", "value_proj"],
  ["q", "k", "v"],
  ["wq", "wk", "wv"],
  ["to_q", "to_k", "to_v"],
  ["q_lin", "k_lin", "v_lin"],
  ["q_a_proj", "kv_a_proj_with_mqa"],
  ["in_proj_qkv", "in_proj_z"],
  ["in_proj_b", "in_proj_a"],
  ["gate_proj", "up_proj"],
  ["w1", "w3"],
  ["wi_0", "wi_1"],
];

const ALONE =
  /^(\w*_proj|proj(_in|_out)?|dense(_\w+|\d)?|(intermediate|output)_dense|(linear_)?fc_?(\d|in|out)|lin(ear)?_?\d|out_lin|qkv|Wqkv|query_key_value|c_attn|c_fc|o|[wW][io]|w2)$/;
const HEAD = /^(lm_head|embed_out|proj_out)$/;
const EMBEDDING = /^(\w*embed\w*|wte|wpe|shared|relative_attention_bias)$/;
const ROUTER = /(^|\.)(gate|router|shared_expert_gate)(\.(wg|classifier|layer|proj))?$/;
const EXPERT = /^(.*\bexperts)\.(expert_)?\d+\./;

function leafOf(module: string): string {
  return module.slice(module.lastIndexOf(".") + 1);
}

function parentOf(module: string): string {
  return module.slice(0, module.lastIndexOf(".") + 1);
}

/** Transformers then replaces the head's weight with the embedding's, even if the file has both. */
function configTiesHead({ file }: HeldTensor): boolean {
  const path = join(dirname(file), CONFIG_FILE);
  if (!existsSync(path)) return false;
  const config = readConfig(path).data;
  const text = isRecord(config.text_config) ? config.text_config : {};
  // Tying was the default, which a config does not spell out.
  return (config.tie_word_embeddings ?? text.tie_word_embeddings) !== false;
}

/** Conv1D stores (in, out). Other models give its names to linear layers, but these two widen, which tells them apart. */
function isConv1D({ name, values }: HeldTensor): boolean {
  return /(^|\.)c_(attn|fc)\.weight$/.test(name) && values.shape.length === 2 && values.shape[1] > values.shape[0];
}

function whyKept(tensor: HeldTensor, names: Set<string>, shared: Set<string | undefined>): KeptReason | undefined {
  const { name, values } = tensor;
  const module = layerOf(tensor);
  const leaf = leafOf(module);
  if (values.shape.length < 2) return "vector";
  if (values.shape.length > 2 || module === name) return "not-linear";
  if (ROUTER.test(module)) return "router";
  if (HEAD.test(leaf) && module.split(".").length <= 2)
    return shared.has(name) || configTiesHead(tensor) ? "tied" : undefined;
  if (!ALONE.test(leaf) && !FUSED.flat().includes(leaf)) return EMBEDDING.test(leaf) ? "embedding" : "not-linear";
  // nn.MultiheadAttention reads its out_proj's weight itself, and never calls the layer.
  if (names.has(`${parentOf(module)}in_proj_weight`)) return "not-linear";
  return shared.has(name) ? "tied" : undefined;
}

function linearLayerOf(tensor: HeldTensor): LinearLayer {
  const module = layerOf(tensor);
  const together = FUSED.find((leaves) => leaves.includes(leafOf(module)));
  const fused = together ? `${parentOf(module)}{${together}}` : module;
  return { tensor, fused, group: EXPERT.exec(module)?.[1] ?? fused };
}

function refuseUnknownModel({ layers, kept }: LinearLayers): void {
  const unknown = [...kept.keys()].filter(
    (tensor) => kept.get(tensor) === "not-linear" && !/\bexperts\./.test(tensor.name),
  );
  const known = sumOf(layers, ({ tensor }) => countOf(tensor.values));
  if (known > sumOf(unknown, ({ values }) => countOf(values))) return;
  const found =
    unknown.length > 0 ? `Most of its weights are in tensors such as ${listedNames(unknown)}` : "It has none";
  throw new InputError(
    `cannot tell this model's linear layers, which are all that a compressed-tensors checkpoint quantises. ${found}.\n` +
      "They are matrices with the names that transformers gives them, such as q_proj.weight or fc1.weight.",
  );
}

/** `members` are the whole model's, with its aliases, which tell what is tied. */
export function linearLayers(members: readonly FileMember[]): LinearLayers {
  const tensors = members.filter(isTensor);
  const conv1D = tensors.find(isConv1D);
  if (conv1D) {
    throw new InputError(
      `${quoted(conv1D.name)} belongs to a Conv1D layer, as in GPT-2, and compressed-tensors quantises only linear layers.\n` +
        "A cast to one file still shows what the rounding does to such a model.",
    );
  }
  const names = new Set(members.map(({ name }) => name));
  const shared = new Set(members.map(({ aliasOf }) => aliasOf));
  const found: LinearLayers = { layers: [], kept: new Map() };
  for (const tensor of tensors) {
    const reason = whyKept(tensor, names, shared);
    if (reason) found.kept.set(tensor, reason);
    else found.layers.push(linearLayerOf(tensor));
  }
  refuseUnknownModel(found);
  return found;
}
