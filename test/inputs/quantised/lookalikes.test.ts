import { expect, test } from "vitest";
import { contentsOf, folderWith } from "../../support/files.js";
import { LAYOUTS } from "../../support/layouts.js";
import { cli, noise } from "../../support/product.js";
import { storedTensors } from "../../support/writers.js";

const codesUpTo = (most, seed) =>
  Int8Array.from(noise(16 * 128, most / 3, seed), (value) => Math.max(-most, Math.min(most, Math.round(value))));
const INT8 = codesUpTo(127, 1);
const [HIGH, LOW] = [codesUpTo(7, 2), codesUpTo(7, 3)];
/** As ChatGLM packs them. */
const INT4_PAIRS = HIGH.map((code, index) => (code << 4) | (LOW[index] & 15));

function model(codes, { beside = {}, config } = {}) {
  const tensors = {
    "fc.weight": ["I8", [16, 128], codes],
    "fc.weight_scale": ["F32", [16], new Float32Array(16).fill(0.5)],
    "norm.weight": ["F32", [2], Float32Array.of(1, 1)],
    ...beside,
  };
  return folderWith({
    "model.safetensors": storedTensors(tensors),
    ...(config && { "config.json": JSON.stringify(config) }),
  });
}

const compressed = (transforms) => ({
  quantization_config: { quant_method: "compressed-tensors", transform_config: transforms },
});

test.each([
  ["two codes a byte, by the config", INT4_PAIRS, { config: { quantization_bit: 4 } }, "two codes in each byte"],
  ["two codes a byte, with no config", INT4_PAIRS, {}, "two codes in each byte"],
  ["an offset", INT8, { beside: { "fc.weight_offset": ["F32", [16]] } }, "weight_offset"],
  ["a scale for each column", INT8, { beside: { "fc.pre_quant_scale": ["F32", [128]] } }, "pre_quant_scale"],
  ["rotations", INT8, { config: compressed({ config_groups: { u: { type: "hadamard" } } }) }, "transform_config"],
])("a weight with %s is unread, and fails a gate", async (_, codes, settings, cause) => {
  const { status, json } = await cli([model(codes, settings), "--check", "--json"]);
  expect(status).toBe(1);
  expect(json.tensors.map(({ name }) => name)).toEqual(["norm.weight"]);
  expect(json.skipped.filter(({ code }) => code === "unread")).toMatchObject([
    { name: "fc.weight", reason: expect.stringContaining(cause) },
  ]);
});

test.each([
  ["INT8", INT8, {}],
  ["ChatGLM's INT8", INT8, { config: { quantization_bit: 8 } }],
  ["INT4 with a byte each", LOW, {}],
  ["ternary INT8", LOW.map((code) => 127 * Math.sign(code)), {}],
  ["INT8 with an empty transform_config", INT8, { config: compressed({}) }],
  [
    "INT8 beside a bias and an input's scale",
    INT8,
    { beside: { "fc.bias": ["F32", [16]], "fc.input_scale": ["F32", []] } },
  ],
])("%s is decoded", async (_, codes, settings) => {
  const { tensors } = await contentsOf(model(codes, settings));
  expect(tensors["fc.weight"].values).toEqual([...codes].map((code) => code / 2));
});

test.each(["safetensors", "PyTorch zip", "distributed checkpoint"])(
  "in a %s, the codes that bitsandbytes packs into floats under FSDP are unread",
  async (layout) => {
    const data = Buffer.from(Float32Array.of(1, 2).buffer);
    const entries = ["fc.weight", "fc.weight.absmax", "norm.weight"].map((name) => ({ name, kind: "floats", data }));
    const { tensors, skipped } = await contentsOf(folderWith(LAYOUTS[layout](entries)));
    expect(Object.keys(tensors)).toEqual(["norm.weight"]);
    expect(skipped["fc.weight"]).toBe("bitsandbytes NF4 weight");
  },
);
