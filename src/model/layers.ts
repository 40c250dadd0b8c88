/** What a layer's name tells. A file does not record a layer's class, so this is all that it has to go by. */

import { matching } from "./words.js";

/** What transformers adds to a name, or drops from it, by the class that saves or loads a model. */
const WRAPPERS = ["model", "transformer", "language_model", "vision_model"];

/** The layers that engines join into one matrix when they are in one module, and what they call it. */
const FUSED: { leaves: string[]; joined?: string }[] = [
  { leaves: ["q_proj", "k_proj", "v_proj"], joined: "qkv_proj" },
  { leaves: ["query", "key", "value"], joined: "qkv_proj" },
  { leaves: ["query_proj", "key_proj", "value_proj"] },
  { leaves: ["q", "k", "v"] },
  { leaves: ["wq", "wk", "wv"] },
  { leaves: ["to_q", "to_k", "to_v"] },
  { leaves: ["q_lin", "k_lin", "v_lin"] },
  { leaves: ["q_a_proj", "kv_a_proj_with_mqa"], joined: "fused_qkv_a_proj_with_mqa" },
  { leaves: ["in_proj_qkv", "in_proj_z"] },
  { leaves: ["in_proj_b", "in_proj_a"] },
  { leaves: ["gate_proj", "up_proj"], joined: "gate_up_proj" },
  { leaves: ["w1", "w3"] },
  { leaves: ["wi_0", "wi_1"] },
];

/** In the order in which they are tried. Those that are fused are linear too. */
const KINDS: [kind: LayerKind, name: RegExp][] = [
  ["router", /(^|\.)(gate|router|shared_expert_gate)(\.(wg|classifier|layer|proj))?$/],
  ["head", /^(\w+\.)?(lm_head|embed_out|proj_out)$/],
  ["linear", /(^|\.)(\w*_proj|proj(_in|_out)?|dense(_\w+|\d)?|(intermediate|output)_dense|(linear_)?fc_?(\d|in|out))$/],
  ["linear", /(^|\.)(lin(ear)?_?\d|out_lin|qkv|Wqkv|query_key_value|c_attn|c_fc|o|[wW][io]|w2)$/],
  ["embedding", /(^|\.)(\w*embed\w*|wte|wpe|shared|relative_attention_bias)$/],
];

const EXPERT = /^(.*\bexperts)\.(expert_)?\d+\./;
/** Conv1D's two layers that widen. It stores (in, out), which tells them from linear layers of the same names. */
const CONV1D = /(^|\.)c_(attn|fc)\.weight$/;
const INDEX = /(?<=^|\.)\d+(?=\.|$)/g;

export type LayerKind = "router" | "head" | "linear" | "embedding";

/** A tied head is in no file, and engines still want to be told that it is not packed. */
export const HEAD = "lm_head";

export function layerOf({ name }: { name: string }): string {
  return name.replace(/\.weight$/, "");
}

function split(layer: string): { parent: string; leaf: string } {
  const start = layer.lastIndexOf(".") + 1;
  return { parent: layer.slice(0, start), leaf: layer.slice(start) };
}

function fusionOf(layer: string): (typeof FUSED)[number] | undefined {
  const { leaf } = split(layer);
  return FUSED.find(({ leaves }) => leaves.includes(leaf));
}

export function kindOfLayer(layer: string): LayerKind | undefined {
  return KINDS.find(([, name]) => name.test(layer))?.[0] ?? (fusionOf(layer) && "linear");
}

/** The same for all layers that become one matrix in an engine. */
export function fusedNameOf(layer: string): string {
  const fusion = fusionOf(layer);
  return fusion ? `${split(layer).parent}{${fusion.leaves}}` : layer;
}

/** The module that holds this expert and the others of its layer. */
export function expertsOf(layer: string): string | undefined {
  return EXPERT.exec(layer)?.[1];
}

/** An expert with tensors of its own in the file, which transformers joins with the others as it loads them. */
export const isExpert = matching(/\.experts\.\d+\./);

/** Also true where a layer's experts are one tensor. */
export const isAmongExperts = matching(/\bexperts\./);

export function isConv1D(name: string, shape: readonly number[]): boolean {
  return CONV1D.test(name) && shape.length === 2 && shape[1] > shape[0];
}

/** nn.MultiheadAttention reads its out_proj's weight itself, and never calls the layer. */
export function isInMultiheadAttention(layer: string, names: ReadonlySet<string>): boolean {
  return names.has(`${split(layer).parent}in_proj_weight`);
}

/** `prefix` is the name under which a model with a head holds its base model. */
function wrappersWith(prefix: string | undefined): string[] {
  return prefix && !WRAPPERS.includes(prefix) ? [...WRAPPERS, prefix] : WRAPPERS;
}

/** Wrappers may stand before a name's first component and before its second. */
function unwrapped(layer: string, prefix: string | undefined): string[] {
  const wrappers = wrappersWith(prefix);
  const components = layer.split(".");
  for (const place of [0, 1])
    while (place < components.length - 1 && wrappers.includes(components[place])) components.splice(place, 1);
  return components;
}

/** A name as it is in every block and under every head: `encoder.layer.#.output.dense`. */
export function templateOf(layer: string, prefix: string | undefined): string {
  return unwrapped(layer, prefix).join(".").replace(INDEX, "#");
}

/** The layer's own indices, in another template. */
export function renamedTo(template: string, layer: string): string {
  const indices = [...(layer.match(INDEX) ?? [])];
  return template.replaceAll("#", () => indices.shift() ?? "");
}

/** The layer, and the matrix that it is part of in an engine. SGLang looks for some only under that name. */
export function namesInEngines(layer: string): string[] {
  const joined = fusionOf(layer)?.joined;
  if (!joined) return [layer];
  const { parent } = split(layer);
  // vLLM and SGLang both build BERT's self-attention under the name of its sibling.
  const parents = new Set([parent, parent.replace(/\battention\.self\.$/, "attention.output.")]);
  return [layer, ...[...parents].map((each) => each + joined)];
}

/** Transformers takes the first pattern that has the word "experts" for the experts', so no other may spell it. */
function escaped(component: string): string {
  return component.replace(/\W/g, "\\$&").replaceAll("experts", "expert[s]");
}

/** A target that matches these layers under any wrappers. */
export function patternFor(layers: readonly string[], prefix: string | undefined): string {
  const anyWrappers = `(?:(?:${wrappersWith(prefix).map(escaped).join("|")})\\.)*`;
  const restsByFirst = new Map<string, Set<string>>();
  for (const layer of layers) {
    const [first, ...rest] = unwrapped(layer, prefix).map(escaped);
    restsByFirst.set(first, (restsByFirst.get(first) ?? new Set()).add(rest.join("\\.")));
  }
  const branches = [...restsByFirst].map(([first, rests]) =>
    rests.has("") ? first : `${first}\\.${anyWrappers}(?:${[...rests].join("|")})`,
  );
  return `re:${anyWrappers}(?:${branches.join("|")})$`;
}

/** Engines ask for an expert's layers by different names: Mixtral's `w1` is `gate_proj` to SGLang. */
export const ANY_EXPERT = "re:.*\\.experts\\.\\d+\\.[^.]+$";
