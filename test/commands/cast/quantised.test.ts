import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { contentsOf, fileWith, folderWith, safetensors } from "../../support/files.js";
import { cli, refusal } from "../../support/product.js";

function headerOf(path) {
  const bytes = readFileSync(path);
  return JSON.parse(bytes.toString("utf8", 8, 8 + bytes.readUInt32LE()));
}

async function cast(input, ...flags) {
  const output = `${folderWith()}/out.safetensors`;
  const { json } = await cli(["cast", input, "-o", output, "--json", ...flags]);
  return { output, json, codes: json.warnings.map(({ code }) => code) };
}

test("a quantised weight is cast from its real values, and leaves its scales and settings behind", async () => {
  const { output } = await cast("fixtures/containers/quantised/comfy", "--to", "fp32");
  expect(Object.keys(headerOf(output)).sort()).toEqual(["labelled.weight", "listed.weight", "old.weight"]);
  expect((await contentsOf(output)).tensors).toEqual((await contentsOf("fixtures/containers/quantised/comfy")).tensors);
});

test.each([
  [
    "deepseek-sharded",
    "tall.weight",
    { "tall.weight": { dtype: "F8_E4M3" }, "tall.weight_scale_inv": { dtype: "F32" } },
  ],
  ["comfy", "listed.weight", { "listed.weight": { dtype: "U8" }, scaled_fp8: { shape: [2] } }],
])("a weight of %s that is not cast keeps its codes and scales", async (name, kept, header) => {
  const input = `fixtures/containers/quantised/${name}`;
  const { output, json } = await cast(input, "--to", "fp32", "--exclude", kept, "--exclude", "norm.*");
  expect(headerOf(output)).toMatchObject(header);
  expect((await contentsOf(output)).tensors).toEqual((await contentsOf(input)).tensors);
  expect(json.notCarried.filter(({ code }) => code === "quantisation")).toEqual([]);
});

test("unread weights are copied with their scales, and a warning says that they were not cast", async () => {
  const { output, codes } = await cast("fixtures/containers/quantised/undecoded", "--to", "bf16", "--allow-unread");
  expect(headerOf(output)).toMatchObject({
    "gptq.qweight": { dtype: "I32" },
    "gptq.scales": { dtype: "F16" },
    "gptq.bias": { dtype: "BF16" },
  });
  expect(codes).toEqual(["unread-not-cast"]);
});

test.each(["out.safetensors", "out.npz"])("unread data is refused for %s, and nothing is written", async (name) => {
  const folder = folderWith();
  const words = ["cast", "fixtures/containers/quantised/undecoded", "--to", "bf16", "-o", `${folder}/${name}`];
  expect(await refusal(words)).toMatch(/could not be read.*--allow-unread/s);
  expect(readdirSync(folder)).toEqual([]);
});

test("with --allow-unread, data that the output lacks is a warning, also with --quiet", async () => {
  const flags = [
    "--to",
    "bf16",
    "--exclude",
    "gptq.bias",
    "-o",
    `${folderWith()}/out.npy`,
    "--quiet",
    "--allow-unread",
  ];
  const { stderr } = await cli(["cast", "fixtures/containers/quantised/undecoded", ...flags]);
  expect(stderr).toContain("the output lacks data that could not be read");
});

test("a file from PyTorch is marked as PyTorch's", async () => {
  const { output } = await cast("fixtures/inputs/tied-legacy.pt", "--to", "bf16");
  expect(headerOf(output).__metadata__).toEqual({ format: "pt" });
});

test.each([
  [[], "F32", []],
  [["--include", "*"], "F32", []],
  [["--include", "*.inv_freq"], "BF16", ["keep-constant-wide"]],
])("under %j a constant is written as %s", async (flags, dtype, warnings) => {
  const input = fileWith("m.safetensors", safetensors({ "rotary_emb.inv_freq": [1, 0.1], "fc.weight": [0.3] }));
  const { output, codes } = await cast(input, "--to", "bf16", ...flags);
  expect([headerOf(output)["rotary_emb.inv_freq"].dtype, codes]).toEqual([dtype, warnings]);
});

test("second moments that would become zero stay as stored, and those that would not are cast", async () => {
  const input = fileWith("m.safetensors", safetensors({ "a.exp_avg_sq": [1e-9], "b.exp_avg_sq": [0.5] }));
  const { output, codes } = await cast(input, "--to", "fp16");
  expect(headerOf(output)).toMatchObject({ "a.exp_avg_sq": { dtype: "F32" }, "b.exp_avg_sq": { dtype: "F16" } });
  expect(codes).toEqual(["second-moment-underflow"]);
});

test("gpt-oss experts are written with their stored axes, and a warning says so", async () => {
  const { output, codes } = await cast("fixtures/containers/quantised/gpt-oss", "--to", "bf16");
  expect(headerOf(output)["experts.down_proj"].shape).toEqual([2, 5, 96]);
  expect(codes).toEqual(["axes-as-stored"]);
});
