import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { countOf, equivalentCast, hasCodes, readNumbers, readSteps } from "../../../src/tensor/values.js";
import {
  contentsOf,
  digestOf,
  fileWith,
  folderWith,
  hasOutside,
  OUTSIDE,
  readJson,
  withValues,
} from "../../support/files.js";
import { cli, refusal, scan } from "../../support/product.js";
import { storedTensors } from "../../support/writers.js";

const EXPECTED = readJson("fixtures/expected/quantised.json");
const at = (path) => `fixtures/containers/quantised/${path}`;
const filesOf = (folder, ...names) =>
  Object.fromEntries(names.map((name) => [name, readFileSync(at(`${folder}/${name}`))]));
const SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"];
const unreadIn = ({ skipped }) => skipped.filter(({ code }) => code === "unread");

async function expectDecoded(path, expected) {
  const { tensors } = await contentsOf(path);
  expect(Object.keys(tensors).sort()).toEqual(Object.keys(expected));
  for (const [name, { shape, roundedTo, sha256 }] of Object.entries(expected)) {
    expect(tensors[name].shape, name).toEqual(shape);
    expect(digestOf(tensors[name].values, roundedTo), name).toBe(sha256);
  }
}

test.each(Object.keys(EXPECTED))("%s is decoded as its own library decodes it", (name) =>
  expectDecoded(at(name), EXPECTED[name]),
);

test.each(Object.keys(EXPECTED))("any range of %s is the same as that part of the whole", (name) =>
  withValues(at(name), (tensors) => {
    for (const values of Object.values(tensors)) {
      const whole = readNumbers(values, 0, new Float64Array(countOf(values)));
      const stride = whole.length > 5000 ? 499 : 23;
      for (let start = 1; start < whole.length; start += stride) {
        const length = Math.min(1 + ((start * 7) % 150), whole.length - start);
        expect(readNumbers(values, start, new Float64Array(length))).toEqual(whole.slice(start, start + length));
      }
    }
  }),
);

test("a report names each scheme and what it takes, and scales are no tensors", async () => {
  const report = await scan(["compressed-tensors", "deepseek", "gpt-oss", "modelopt", "comfy"].map(at));
  const schemes = Object.fromEntries(report.tensors.map(({ name, quantised }) => [name, quantised]));
  expect(schemes).toMatchObject({
    "fp8_tiles.weight": "compressed-tensors FP8",
    "int3_zeros.weight": "compressed-tensors INT3",
    "mxfp6.weight": "compressed-tensors MXFP6",
    "tall.weight": "DeepSeek FP8",
    "experts.down_proj": "gpt-oss MXFP4",
    "fp4.weight": "ModelOpt NVFP4",
    "old.weight": "ComfyUI FP8",
    "norm.weight": undefined,
  });
  expect(report.tensors.find(({ name }) => name === "nvfp4.weight")).toMatchObject({
    dtype: "float32",
    storedBytes: (5 * 48) / 2 + (5 * 48) / 16 + 4,
  });
  expect(
    report.skipped
      .filter(({ code }) => code !== "other-file")
      .map(({ name, code }) => `${name} ${code}`)
      .sort(),
  ).toEqual(
    ["fp4.input_scale", "fp8_tensor.input_scale", "labelled.comfy_quant", "old.scale_input", "scaled_fp8"].map(
      (name) => `${name} quantisation`,
    ),
  );
});

test("--as-stored gives the codes and the scales", async () => {
  const { json } = await cli([at("deepseek"), "--as-stored", "--include", "tall.*", "--json"]);
  expect(json.tensors).toMatchObject([
    { name: "tall.weight_scale_inv", dtype: "float32" },
    { name: "tall.weight", dtype: "float8_e4m3fn", maxAbs: 448 },
  ]);
  expect((await scan(at("deepseek"), { asStored: true })).tensors.some(({ quantised }) => quantised)).toBe(false);
});

test("an overflow inside packed weights fails the gate", async () => {
  const { status, json } = await cli([at("gpt-oss"), "-f", "fp16", "--check", "--json"]);
  expect(status).toBe(1);
  expect(json.total).toMatchObject({ maxAbs: 6 * 2 ** 15, casts: { fp16: { overflow: 6 } } });
});

test.skipIf(!hasOutside)("larger files from PyTorch give the figures of their real weights", async () => {
  const fp8 = await scan(`${OUTSIDE}/cases/fp8-scaled`, { include: "*up_proj*" });
  expect(fp8.total.maxAbs).toBeCloseTo(0.091, 3);
  expect(fp8.total.casts.fp16.error.l2).toBeCloseTo(2.0e-4, 5);
  expect(fp8.total.casts.fp16.subnormal).toBe(151);
  expect((await scan(`${OUTSIDE}/cases/mxfp4`)).total).toMatchObject({
    maxAbs: 196_608,
    casts: { fp16: { overflow: 12 } },
  });
});

test("without its config or index, a model is decoded from its shapes and its shards' numbers", async () => {
  await expectDecoded(folderWith(filesOf("deepseek-sharded", ...SHARDS)), EXPECTED.deepseek);
  const { tensors, skipped } = await contentsOf(folderWith(filesOf("compressed-tensors", "model.safetensors")));
  const { "int4_zeros.weight": groups } = EXPECTED["compressed-tensors"];
  expect(digestOf(tensors["int4_zeros.weight"].values, groups.roundedTo)).toBe(groups.sha256);
  expect(skipped["fp8_tiles.weight"]).toContain("scales of shape (3, 3), which do not fit a weight of (19, 35)");
});

test("a config may hold Python's Infinity, and a damaged one is refused", async () => {
  const model = filesOf("deepseek", "model.safetensors");
  const config =
    '{"limit": [0.0, Infinity], "text_config": {"quantization_config": {"weight_block_size": [128, 128]}}}';
  await expectDecoded(folderWith({ ...model, "config.json": `\ufeff${config}` }), EXPECTED.deepseek);
  expect(await refusal([folderWith({ ...model, "config.json": config.slice(0, 50) })])).toContain(
    "config.json is cut short",
  );
});

test.each([
  ["an index", ["model.safetensors.index.json"], "the missing shard model-00002-of-00002.safetensors"],
  ["a config", ["config.json"], "scales that were not found"],
  ["nothing", [], "scales that were not found"],
])("a shard whose scales are missing, with %s beside it, is unread", async (_, beside, reason) => {
  const folder = folderWith(filesOf("deepseek-sharded", SHARDS[0], ...beside));
  const report = await scan(`${folder}/${SHARDS[0]}`);
  expect(report.tensors.map(({ name }) => name)).toEqual(["norm.weight"]);
  expect(unreadIn(report)).toHaveLength(4);
  expect(unreadIn(report)[0].reason).toContain(reason);
});

const BINS = ["pytorch_model-00001-of-00002.bin", "pytorch_model-00002-of-00002.bin"];

test("PyTorch shards without an index lead to each other, and scales away from their codes are no tensors", async () => {
  const folder = folderWith(filesOf("pytorch-sharded", ...BINS));
  await expectDecoded(folder, EXPECTED["pytorch-sharded"]);
  await expectDecoded(`${folder}/${BINS[0]}`, EXPECTED["pytorch-sharded"]);
});

test("an index leads to PyTorch shards of any name", async () => {
  const [codes, scales, index] = Object.values(filesOf("pytorch-sharded", ...BINS, "pytorch_model.bin.index.json"));
  const renamed = String(index).replaceAll(BINS[0], "a.bin").replaceAll(BINS[1], "b.bin");
  const folder = folderWith({ "a.bin": codes, "b.bin": scales, "pytorch_model.bin.index.json": renamed });
  await expectDecoded(folder, EXPECTED["pytorch-sharded"]);
});

test("FP8 codes in a PyTorch shard whose fellow is missing are unread", async () => {
  const report = await scan(`${folderWith(filesOf("pytorch-sharded", BINS[0]))}/${BINS[0]}`);
  expect(report.tensors.map(({ name }) => name)).toEqual(["norm.weight"]);
  expect(unreadIn(report)).toHaveLength(5);
});

test("a shard that is cut to a few bytes is the one that the error names", async () => {
  const files = filesOf("deepseek-sharded", SHARDS[0], "model.safetensors.index.json");
  expect(await refusal([folderWith({ ...files, [SHARDS[1]]: "abc" })])).toContain(SHARDS[1]);
});

test("an index may not lead out of its folder", async () => {
  const weight_map = { "tall.weight": SHARDS[0], "tall.weight_scale_inv": "../../elsewhere.safetensors" };
  const folder = folderWith({
    ...filesOf("deepseek-sharded", SHARDS[0]),
    "model.safetensors.index.json": JSON.stringify({ weight_map }),
  });
  expect(await refusal([`${folder}/${SHARDS[0]}`])).toContain("outside its own folder");
});

test("schemes that are not decoded are named, and unread with their bytes", async () => {
  const report = await scan(at("undecoded"));
  expect(report.tensors.map(({ name }) => name).sort()).toEqual(["gptq.bias", "norm.weight"]);
  const unread = Object.fromEntries(unreadIn(report).map(({ name, ...entry }) => [name, entry]));
  expect(unread).toMatchObject({
    "gptq.qweight": { reason: "GPTQ weight", bytes: 256 + 8 + 32 + 128 },
    "awq.qweight": { reason: "AWQ weight", bytes: 256 + 8 + 32 },
    "mlx.weight": { reason: "MLX weight", bytes: 256 + 64 + 64 },
    "nf4.weight": { reason: "bitsandbytes NF4 weight" },
    "comfy.weight": { reason: "quantised with ComfyUI's format nvfp4" },
  });
});

const NORM = { norm: ["F32", [1], Float32Array.of(1)] };

test.each([
  ["scales under an unknown name", { "a.weight._data": ["F8_E4M3", [2, 2]], "a.weight._scale": ["F32", [1]] }],
  ["packed codes without a shape", { "a.weight_packed": ["I32", [2, 2]], "a.weight_scale": ["F32", [2, 1]] }],
  ["packed codes alone", { "a.weight_packed": ["I32", [2, 2]] }],
  ["ternary codes in bytes", { "a.weight": ["U8", [2, 2]], "a.weight_scale": ["F32", [1]] }],
  ["NVFP4 without its second scale", { "a.weight_packed": ["U8", [2, 8]], "a.weight_scale": ["F8_E4M3", [2, 1]] }],
  ["sparse weights without a shape", { "a.compressed": ["F32", [2, 2]], "a.bitmask": ["U8", [2, 1]] }],
])("%s are unread", async (_, tensors) => {
  const report = await scan(fileWith("m.safetensors", storedTensors({ ...tensors, ...NORM })));
  expect(report.tensors.map(({ name }) => name)).toEqual(["norm"]);
  expect(unreadIn(report).map(({ name }) => name)).toEqual([Object.keys(tensors)[0]]);
});

test("FP8 without scales, a learned scale and a mask are what they seem", async () => {
  const tensors = {
    "a.weight": ["F8_E4M3", [2, 2]],
    "b.weight": ["F32", [2, 2]],
    "b.scale": ["F32", [1]],
    "b.mask": ["U8", [2, 2]],
  };
  const report = await scan(fileWith("m.safetensors", storedTensors(tensors)));
  expect(report.tensors.map(({ name }) => name)).toEqual(["a.weight", "b.weight", "b.scale"]);
  expect(unreadIn(report)).toEqual([]);
});

test("a sparse weight's kept values do not pass for the weight in JSON", async () => {
  const report = await scan(fileWith("m.json", '{"a.bitmask": [[5]], "a.compressed": [0.5, 0.25], "norm": [1.5]}'));
  expect(unreadIn(report).map(({ name }) => name)).toEqual(["a.compressed"]);
});

test("codes and scales in a PyTorch file are decoded, unless they are asked for as stored", async () => {
  expect(await scan(at("scaled.pt"))).toMatchObject({ tensors: [{ name: "fc.weight", count: 32 }], skipped: [] });
  expect((await scan(at("scaled.pt"))).total.maxAbs).toBeLessThan(0.449);
  expect(unreadIn(await scan(at("scaled.pt"), { asStored: true }))).toEqual([]);
});

test.each([
  [
    [3, 70_000],
    [3, 700],
  ],
  [
    [1100, 1000],
    [9, 8],
  ],
])("a weight of %j, longer than one piece, meets its own scales on any thread", async (shape, grid) => {
  // Every code is 1.0, so each value is the number of its scale.
  const codes = new Uint8Array(shape[0] * shape[1]).fill(0x38);
  const scales = Float32Array.from({ length: grid[0] * grid[1] }, (_, index) => index);
  const path = fileWith(
    "m.safetensors",
    storedTensors({ weight: ["F8_E4M3", shape, codes], weight_scale: ["F32", grid, scales] }),
  );
  const [height, width] = grid[0] === shape[0] ? [1, 100] : [128, 128];
  const scaleAt = (index) => Math.floor(index / shape[1] / height) * grid[1] + Math.floor((index % shape[1]) / width);
  await withValues(path, ({ weight }) => {
    const read = readNumbers(weight, 5, new Float64Array(codes.length - 5));
    expect(read.findIndex((value, index) => value !== scaleAt(index + 5))).toBe(-1);
  });
  expect(await scan(path, { threads: 2 })).toEqual(await scan(path, { threads: 1 }));
});

test("a weight gives the step at each value, and the cast that its scheme is", () =>
  withValues(at("compressed-tensors"), async (tensors) => {
    const { tensors: stored } = await contentsOf(at("compressed-tensors"), { asStored: true });
    const stepsOf = (name) => {
      const steps = new Float32Array(countOf(tensors[name]));
      expect(hasCodes(tensors[name])).toBe(true);
      readSteps(tensors[name], 0, steps);
      return [...steps];
    };
    expect(stepsOf("int4_zeros.weight")).toEqual(
      stored["int4_zeros.weight_scale"].values.flatMap((scale) => Array(16).fill(scale)),
    );
    // E4M3's top octave, from 256, has steps of 32.
    expect(Math.max(...stepsOf("fp8_tensor.weight"))).toBe(32 * stored["fp8_tensor.weight_scale"].values[0]);
    const casts = ["fp8_tensor", "fp8_rows", "fp8_groups", "nvfp4", "mxfp8", "int4_rows"].map(
      (name) => equivalentCast(tensors[`${name}.weight`])?.id,
    );
    expect(casts).toEqual([
      "fp8-e4m3:per-tensor",
      "fp8-e4m3:per-row",
      "fp8-e4m3:group-16",
      "nvfp4",
      "mxfp8",
      undefined,
    ]);
  }));
