import { expect, test } from "vitest";
import { Scope } from "../../src/commands/plan/scope.js";
import { fusedNameOf, layerOf } from "../../src/model/layers.js";
import { linearLayers as layersOf } from "../../src/output/checkpoint/linear-layers.js";
import { readJson } from "../support/files.js";

const MODELS = readJson("fixtures/expected/architectures.json");

/** A string in place of a shape is the name of the tensor that it is tied to. */
function entriesOf(tensors) {
  const file = "model.pt";
  return Object.entries(tensors).map(([name, shape]) =>
    typeof shape === "string"
      ? { file, name, aliasOf: shape, skip: { code: "alias" } }
      : { file, name, values: { shape, dtype: { kind: "float" } } },
  );
}

/** As for a model outside the table of architectures. */
function linearLayers(entries, config = {}) {
  return layersOf(entries, { config }, true);
}

const keptOf = ({ kept }) => Object.fromEntries([...kept].map(([{ name }, reason]) => [name, reason]));

test.each([
  ["LlamaForCausalLM", []],
  ["Qwen3ForCausalLM", []],
  ["Gemma3ForCausalLM", []],
  ["Phi3ForCausalLM", []],
  ["GPTNeoXForCausalLM", []],
  ["Starcoder2ForCausalLM", []],
  ["Qwen2MoeForCausalLM", ["shared_expert_gate"]],
  ["OPTForCausalLM", []],
  ["BertModel", []],
  ["SiglipVisionModel", ["head.attention.out_proj"]],
  ["T5ForConditionalGeneration", []],
])(
  "the linear layers of %s are the modules that transformers makes nn.Linear, but for the head and %j",
  (model, spared) => {
    const { tensors, linear } = MODELS[model];
    const expected = linear.filter(
      (module) => ![...spared, "lm_head", "embed_out"].some((ending) => module.endsWith(ending)),
    );
    expect(linearLayers(entriesOf(tensors)).layers.map(({ name }) => name.replace(".weight", ""))).toEqual(expected);
  },
);

test("embeddings, routers and 3-D experts stay as stored", () => {
  expect(keptOf(linearLayers(entriesOf(MODELS.Qwen2MoeForCausalLM.tensors)))).toMatchObject({
    "model.embed_tokens.weight": "embedding",
    "model.layers.0.mlp.gate.weight": "router",
    "model.layers.0.mlp.experts.down_proj": "not-linear",
    "model.norm.weight": "vector",
  });
});

test("q, k and v are fused, as are gate and up, and all of a layer's experts share a cast", () => {
  const modules = ["a.q_proj", "a.k_proj", "a.v_proj", "a.o_proj", "b.q_proj"];
  modules.push("m.experts.0.gate_proj", "m.experts.0.up_proj", "m.experts.0.down_proj", "m.experts.1.up_proj");
  const tensors = entriesOf(Object.fromEntries(modules.map((name) => [`${name}.weight`, [8, 8]])));
  const { groups } = new Scope(tensors, { selects: () => true }, linearLayers(tensors));
  const firstWithSame = (keyOf) => tensors.map((one) => tensors.findIndex((other) => keyOf(other) === keyOf(one)));
  expect(firstWithSame((tensor) => fusedNameOf(layerOf(tensor)))).toEqual([0, 0, 0, 3, 4, 5, 5, 7, 8]);
  expect(firstWithSame((tensor) => groups.find((group) => group.tensors.includes(tensor)))).toEqual([
    0, 0, 0, 3, 4, 5, 5, 5, 5,
  ]);
});

test.each([
  ['{"tie_word_embeddings": true}', "tied"],
  ["{}", "tied"],
  ['{"tie_word_embeddings": false}', "head"],
])("beside the config %s, a stored head is %s", (config, reason) => {
  expect(keptOf(linearLayers(entriesOf(MODELS.LlamaForCausalLM.tensors), JSON.parse(config)))["lm_head.weight"]).toBe(
    reason,
  );
});

test.each([
  ["GPT2LMHeadModel", /c_attn.weight" belongs to a Conv1D layer/],
  ["ResNetModel", /cannot tell this model's linear layers.*convolution/],
])("%s is refused", (model, message) => {
  expect(() => linearLayers(entriesOf(MODELS[model].tensors))).toThrow(message);
});
