import { expect, test } from "vitest";
import { ambiguousAmong, pairByUsualOrder } from "../../../src/inputs/adam/usual-order.js";
import { readJson } from "../../support/files.js";

const MODELS = readJson("fixtures/expected/architectures.json");

/** `groups` hold each parameter's true name and shape, in the optimizer's order. Gives those that pair wrongly. */
function mispaired(groups, others = [], keepsAmbiguous = true) {
  const weights = [...groups.flat(), ...others].sort().map(([name, shape]) => ({ name, values: { shape } }));
  const parameterOf = ([truth, shape, hasState = true]) => ({
    truth,
    state: hasState ? { first: { values: { shape } } } : undefined,
  });
  const parameters = groups.map((group) => group.map(parameterOf));
  const pairs = pairByUsualOrder(parameters, weights);
  if (typeof pairs === "string") return pairs;
  expect(pairs.size).toBe(groups.flat().length);
  const leftOut = keepsAmbiguous ? new Set() : ambiguousAmong(parameters, pairs);
  return [...pairs]
    .filter(([{ truth }, weight]) => truth !== weight.name && !leftOut.has(weight))
    .map(([{ truth }]) => truth);
}

test.each([
  "LlamaForCausalLM",
  "Qwen3ForCausalLM",
  "Gemma3ForCausalLM",
  "Phi3ForCausalLM",
  "BertModel",
  "GPT2LMHeadModel",
  "T5ForConditionalGeneration",
])("the groups that Trainer makes of %s give every parameter its own weight", (model) => {
  const { tensors, undecayed } = MODELS[model];
  const parameters = Object.entries(tensors).filter(([, shape]) => Array.isArray(shape));
  const groups = [false, true].map((spared) => parameters.filter(([name]) => undecayed.includes(name) === spared));
  expect(mispaired(groups)).toEqual([]);
  expect(mispaired([parameters])).toEqual([]);
});

test("beside out_proj the query comes third, and only vectors may change places", () => {
  const { tensors } = MODELS.OPTForCausalLM;
  const parameters = Object.entries(tensors).filter(([, shape]) => Array.isArray(shape));
  expect(mispaired([parameters]).filter((name) => tensors[name].length > 1)).toEqual([]);
});

test("norms that a model defines in an unusual order are left out, and not mispaired", () => {
  const parameters = [
    ["fc1.weight", [4, 8]],
    ["fc1.bias", [4]],
    ["out_norm.weight", [4]],
    ["in_norm.weight", [4]],
  ];
  expect(mispaired([parameters])).toEqual(["out_norm.weight", "in_norm.weight"]);
  expect(mispaired([parameters], [], false)).toEqual([]);
});

test("no vector of OPT that is kept has another's state", () => {
  const { tensors, undecayed } = MODELS.OPTForCausalLM;
  const parameters = Object.entries(tensors).filter(([, shape]) => Array.isArray(shape));
  const groups = [false, true].map((spared) => parameters.filter(([name]) => undecayed.includes(name) === spared));
  expect(mispaired(groups, [], false)).toEqual([]);
  expect(mispaired([parameters], [], false)).toEqual([]);
});

const square = (name) => [`${name}.weight`, [4, 4]];

test("layer 10 comes after layer 9", () => {
  expect(mispaired([Array.from({ length: 12 }, (_, layer) => square(`layers.${layer}`))])).toEqual([]);
});

test("a buffer is passed over, and a parameter without state keeps its place", () => {
  const parameters = [square("fc1"), [...square("fc2"), false], square("fc3")];
  expect(mispaired([parameters], [["rotary.inv_freq", [2]]])).toEqual([]);
});

test("layers of one shape whose names have no usual order are not guessed at", () => {
  expect(mispaired([[square("policy"), square("critic")]])).toMatch(/"critic" and "policy" have the same shapes/);
});
