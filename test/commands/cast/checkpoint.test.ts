import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { contentsOf, digestOf, fileWith, folderWith, readJson } from "../../support/files.js";
import { cli, expectStats, noise, refusal } from "../../support/product.js";
import { storedTensors } from "../../support/writers.js";

const SOURCE = "fixtures/checkpoint";
const EXPECTED = readJson("fixtures/expected/checkpoints.json");
const CONFIG = { "config.json": '{"dtype": "float32"}' };

/** These models are of no architecture. Those that are have their tests in cast-loads.test.ts. */
async function cast(input, ...flags) {
  const output = `${folderWith()}/out`;
  const { json, status, stderr } = await cli(["cast", input, "-o", `${output}/`, "--json", "--unverified", ...flags]);
  expect(status, stderr).toBe(0);
  return { output, json, codes: json.warnings.map(({ code }) => code) };
}

function planOf(casts, more = {}) {
  const tensors = Object.entries(casts).map(([name, cast]) => ({ name: `${name}.weight`, cast, ...more }));
  return fileWith("plan.json", JSON.stringify({ schemaVersion: 1, tensors }));
}

const layer = (name, rows, columns, values = noise(rows * columns, 0.02)) => ({
  [`${name}.weight`]: ["F32", [rows, columns], values],
});
const modelWith = (tensors, files) => folderWith({ ...CONFIG, "model.safetensors": storedTensors(tensors), ...files });

test.each(Object.keys(EXPECTED))(
  "%s is written as compressed-tensors decoded it, with the error of that",
  async (to) => {
    const expected = EXPECTED[to];
    const { output, json } = await cast(
      SOURCE,
      "--to",
      to,
      ...("ragged.fc1.weight" in expected ? [] : ["--exclude", "ragged.*"]),
    );
    const { tensors } = await contentsOf(output);
    for (const [name, { roundedTo, sha256, l2 }] of Object.entries(expected)) {
      expect(digestOf(tensors[name].values, roundedTo), name).toBe(sha256);
      expect(json.tensors.find((tensor) => tensor.name === name).error.l2 / l2, name).toBeCloseTo(1, 9);
    }
    expect(tensors["embed_tokens.weight"]).toEqual((await contentsOf(SOURCE)).tensors["embed_tokens.weight"]);
    const compared = await cli(["compare", SOURCE, output, "--check", "--json"]);
    expect(compared.status).toBe(0);
    for (const { name, l2, expectedL2 } of compared.json.tensors)
      if (name in expected) expect(expectedL2, name).toBeLessThan(2 * l2);
    const file = readFileSync(`${output}/model.safetensors`);
    expect(json.writtenBytes).toBe(file.length - 8 - file.readUInt32LE());
  },
);

test("a checkpoint is the same bytes when workers find its peaks", async () => {
  const names = ["q_proj", "k_proj", "v_proj", "o_proj"];
  const layers = names.map((name, index) => layer(`attn.${name}`, 768, 1024, noise(768 * 1024, 1 + index, index)));
  const model = modelWith(Object.assign({}, ...layers));
  const files = [];
  for (const threads of ["1", "3"]) {
    const { output } = await cast(model, "--to", "nvfp4", "--threads", threads);
    files.push(readFileSync(`${output}/model.safetensors`));
  }
  expect(files[0].equals(files[1])).toBe(true);
});

test("a plan gives each scheme a group in the config, whose own text stays as it was", async () => {
  const plan = planOf({
    "attn.q_proj": "nvfp4",
    "attn.k_proj": "nvfp4",
    "attn.o_proj": "bf16",
    "ragged.fc1": "int8",
    embed_tokens: null,
  });
  const { output, codes } = await cast(SOURCE, "--plan", plan);
  expect(readFileSync(`${output}/config.json`, "utf8")).toContain('"rope_theta": 10000.0');
  const config = readJson(`${output}/config.json`).quantization_config;
  expect(config).toMatchObject({
    quant_method: "compressed-tensors",
    format: "mixed-precision",
    quantization_status: "compressed",
  });
  expect(Object.values(config.config_groups)).toMatchObject([
    {
      format: "nvfp4-pack-quantized",
      weights: { strategy: "tensor_group", group_size: 16 },
    },
    { format: "pack-quantized", weights: { num_bits: 8, type: "int", strategy: "channel" } },
  ]);
  expect(config.ignore.sort()).toEqual(["attn.o_proj", "embed_tokens", "lm_head", "mlp.down_proj"]);
  expect(codes).toEqual(["not-in-plan"]);
  const { tensors } = await contentsOf(output, { asStored: true });
  expect(tensors["attn.o_proj.weight"].dtype).toBe("bfloat16");
  expect(tensors["attn.q_proj.weight_global_scale"]).toEqual(tensors["attn.k_proj.weight_global_scale"]);
});

test("shards stay shards, and the files that go with a model go with it", async () => {
  const weight_map = { "a.fc1.weight": "x.safetensors", "a.fc2.weight": "y.safetensors" };
  const input = folderWith({
    ...CONFIG,
    "x.safetensors": storedTensors(layer("a.fc1", 4, 16)),
    "y.safetensors": storedTensors(layer("a.fc2", 4, 16)),
    "model.safetensors.index.json": JSON.stringify({ weight_map }),
    "tokenizer.json": '{"vocab": {"a": 1}}',
    "optimizer.pt": readFileSync("fixtures/inputs/dtypes.pt"),
  });
  const { output, json } = await cast(input, "--to", "fp8-e4m3:per-row");
  const first = "model-00001-of-00002.safetensors";
  const second = "model-00002-of-00002.safetensors";
  expect(readdirSync(output).sort()).toEqual([
    "config.json",
    first,
    second,
    "model.safetensors.index.json",
    "tokenizer.json",
  ]);
  expect(readJson(`${output}/model.safetensors.index.json`)).toEqual({
    metadata: { total_size: 2 * (4 * 16 + 4 * 4) },
    weight_map: {
      "a.fc1.weight": first,
      "a.fc1.weight_scale": first,
      "a.fc2.weight": second,
      "a.fc2.weight_scale": second,
    },
  });
  expect(json).toMatchObject({ notCarried: [{ name: "optimizer.pt" }], warnings: [] });
});

test.each([
  ["nvfp4", 1100, 4112],
  ["int4:block-128", 1030, 4100],
  ["int4", 1, 4_200_001],
])("%s on %i rows of %i is the same on any threads, with the error that a scan finds", async (to, rows, columns) => {
  const pattern = noise(10_007, 0.02);
  const values = new Float32Array(rows * columns);
  for (let index = 0; index < values.length; index++)
    values[index] = pattern[index % pattern.length] * (1 + index / 1e6);
  const input = modelWith(layer("fc1", rows, columns, values));
  const one = await cast(input, "--to", to, "--threads", "1");
  const two = await cast(input, "--to", to, "--threads", "2");
  expect(readFileSync(`${one.output}/model.safetensors`).equals(readFileSync(`${two.output}/model.safetensors`))).toBe(
    true,
  );
  const { total } = (await cli([input, "-f", to, "--json"])).json;
  expect(two.json.l2Error / total.casts[to].error.l2).toBeCloseTo(1, 3);
  const written = (await cli([two.output, "-f", to, "--json"])).json.total;
  expect(written.casts[to].error.l2).toBeLessThan(1e-6);
  expect(written.rms / total.rms).toBeCloseTo(1, 1);
});

test.each(["mxfp4", "mxfp8:ftz", "mxfp6:toward-zero", "mxfp4:nearest-away"])(
  "%s, whose scales need no rounding, is written with a scan's own figures",
  async (to) => {
    const input = modelWith(
      layer(
        "fc1",
        40,
        256,
        noise(40 * 256, 1).map((value) => value ** 5),
      ),
    );
    const [{ verdict, overflow, underflow, subnormal, error }] = (await cast(input, "--to", to)).json.tensors;
    const { total } = (await cli([input, "-f", to, "--json"])).json;
    expectStats({ verdict, overflow, underflow, subnormal, error }, { ...total.casts[to], firstOverflow: undefined });
  },
);

test("a checkpoint can be turned back into plain weights", async () => {
  const packed = (await cast(SOURCE, "--to", "int8")).output;
  const { output } = await cast(packed, "--to", "fp32");
  expect(readJson(`${output}/config.json`)).toEqual({ rope_theta: 10000, dtype: "float32" });
  const expected = (await contentsOf(packed)).tensors;
  for (const tensor of Object.values(expected)) tensor.dtype = "float32";
  expect((await contentsOf(output, { asStored: true })).tensors).toEqual(expected);
  expect(
    await refusal(["cast", packed, "--unverified", "--to", "nvfp4", "--exclude", "ragged.*", "-o", `${folderWith()}/`]),
  ).toContain('"ragged.fc1.weight" is stored as compressed-tensors INT8');
});

test.each([
  ["a cast that the format lacks", () => [SOURCE, "--to", "fp8-e5m2:per-row"], "cannot hold FP8-E5M2:per-row"],
  ["FP8 without a scale", () => [SOURCE, "--to", "fp8-e4m3"], "use fp8-e4m3:per-row"],
  ["a short group", () => [SOURCE, "--to", "nvfp4"], '"ragged.fc1.weight" has rows of 19 values'],
  ["too long a group", () => [SOURCE, "--to", "int4:group-128", "--exclude", "ragged.*"], "Use :group-64"],
  [
    "scales that outweigh the codes",
    () => [SOURCE, "--to", "int8:group-2", "--exclude", "ragged.*"],
    "in 16 bits they take",
  ],
  ["auto", () => [SOURCE, "--to", "auto"], "plan --for compressed-tensors"],
  ["a file", () => [`${SOURCE}/model.safetensors`, "--to", "int8"], "is a file, and not a model's folder"],
  ["a folder with no config", () => ["fixtures/containers/quantised/gpt-oss", "--to", "int8"], "has no config.json"],
  ["a packed embedding", () => [SOURCE, "--plan", planOf({ embed_tokens: "int8" })], "--for compressed-tensors"],
  [
    "a packed layer with no values",
    () => [modelWith({ ...layer("fc1", 0, 64), ...layer("fc2", 2, 64) }), "--plan", planOf({ fc1: "int8" })],
    'the plan quantises "fc1.weight"',
  ],
  [
    "another model's names",
    () => [SOURCE, "--plan", planOf({ fc9: "int8" })],
    'lacks 1 tensor that the plan casts: "fc9.weight"',
  ],
  [
    "another model's shapes",
    () => [SOURCE, "--plan", planOf({ "ragged.fc1": "int8" }, { shape: [19, 11] })],
    "the plan says (19, 11)",
  ],
  ["a plan with --to", () => [SOURCE, "--plan", planOf({ "ragged.fc1": "int8" }), "--to", "int4"], "--to has no use"],
  ["neither", () => [SOURCE], "cast needs --to <cast>, or --plan"],
  [
    "unread weights",
    () => [modelWith({ ...layer("fc1", 2, 2), "fc2.qweight": ["I32", [2, 2]] }), "--to", "int8"],
    '"fc2.qweight" cannot be read',
  ],
  [
    "NaN",
    () => [modelWith({ ...layer("fc1", 2, 64), ...layer("fc2", 1, 2, Float32Array.of(1, NaN)) }), "--to", "int8"],
    '"fc2.weight" has NaN or Inf in 1 value',
  ],
])("%s is refused, and leaves nothing", async (_, words, message) => {
  const parent = folderWith();
  expect(await refusal(["cast", ...words(), "--unverified", "-o", `${parent}/out/`])).toContain(message);
  expect(readdirSync(parent)).toEqual([]);
});

test("a folder that holds anything is not written to", async () => {
  const parent = folderWith();
  mkdirSync(`${parent}/out/old`, { recursive: true });
  expect(await refusal(["cast", SOURCE, "--to", "int8", "-o", `${parent}/out/`])).toContain("the folder is not empty");
});

test("an overflow in a plain cast writes no folder", async () => {
  const output = `${folderWith()}/out`;
  const input = modelWith(layer("fc1", 1, 2, Float32Array.of(1, 1e6)));
  expect((await cli(["cast", input, "--to", "fp16", "-o", `${output}/`])).status).toBe(1);
  expect(existsSync(output)).toBe(false);
});

test("a plan also applies to one file, through a wrapper's prefix", async () => {
  const output = `${folderWith()}/out.safetensors`;
  const plan = planOf({ "module.attn.o_proj": "fp16", "module.embed_tokens": "int8" });
  const { json } = await cli(["cast", SOURCE, "--plan", plan, "-o", output, "--json"]);
  expect(
    json.tensors.filter(({ cast }) => cast).map(({ name, cast, writtenDtype }) => [name, cast, writtenDtype]),
  ).toEqual([
    ["attn.o_proj.weight", "fp16", "float16"],
    ["embed_tokens.weight", "int8", "float32"],
  ]);
  expect((await contentsOf(output)).tensors["attn.o_proj.weight"].dtype).toBe("float16");
});
