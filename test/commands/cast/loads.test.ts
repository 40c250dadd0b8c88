/** What `cast` and `plan` make of the table of architectures. scripts/architectures holds the table to transformers. */
import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { contentsOf, fileWith, folderWith, readJson } from "../../support/files.js";
import { cli, noise, refusal } from "../../support/product.js";
import { storedTensors } from "../../support/writers.js";

const FP8 = "fp8-e4m3:per-row";

function weightsOf(layers, seed = 1) {
  return Object.fromEntries(
    layers.map((name, index) => [`${name}.weight`, ["F32", [4, 64], noise(256, 0.02, seed + index)]]),
  );
}

function modelOf(config, layers, { tensors, files } = {}) {
  return folderWith({
    "config.json": JSON.stringify({ dtype: "float32", ...config }),
    "model.safetensors": storedTensors({ ...weightsOf(layers), ...tensors }),
    ...files,
  });
}

function planOf(casts) {
  const tensors = Object.entries(casts).map(([name, cast]) => ({ name: `${name}.weight`, cast }));
  return fileWith("plan.json", JSON.stringify({ schemaVersion: 1, tensors }));
}

async function cast(input, ...flags) {
  const output = folderWith();
  const { json, status, stderr } = await cli(["cast", input, "-o", output, "--json", ...flags]);
  expect(status, stderr).toBe(0);
  const { tensors } = await contentsOf(output, { asStored: true });
  const dtypes = Object.fromEntries(Object.entries(tensors).map(([name, { dtype }]) => [name, dtype]));
  return { json, dtypes, config: readJson(`${output}/config.json`) };
}

/** The format of each group whose targets match the name, as Python's `re.match` would. */
function formatsFor({ quantization_config: { config_groups } }, name) {
  const matches = (target) => new RegExp(`^${target.replace("re:", "")}`).test(name);
  return Object.values(config_groups).flatMap(({ targets, format }) => (targets.some(matches) ? format : []));
}

const [Q, K, O] = ["q", "k", "o"].map((leaf) => `model.layers.0.self_attn.${leaf}_proj`);
const DOWN = "model.layers.0.mlp.down_proj";
const LLAMA = { model_type: "llama", tie_word_embeddings: false };
const EXPERTS = [0, 1].map((layer) => `model.layers.${layer}.block_sparse_moe.experts.0.w2`);
const WHISPER = ["model.encoder.layers.0.fc1", "model.encoder.layers.0.fc2", "model.decoder.layers.0.fc1"];
const BERT = ["encoder.layer.0.output.dense", "encoder.layer.0.intermediate.dense", "encoder.layer.1.output.dense"];
const mixtral = () => modelOf({ model_type: "mixtral" }, [O, ...EXPERTS]);
const whisper = () => modelOf({ model_type: "whisper" }, WHISPER);
const embedder = () => modelOf({ model_type: "bert" }, BERT, { files: { "modules.json": "[]" } });

// The names are those of transformers 5.27's modules, and of the engines'.
test.each([
  [
    "vit",
    "vit.encoder.layer.1.attention.attention.query",
    "vit.encoder.layer.1.output.dense",
    ["vit.layers.1.attention.q_proj", "layers.1.attention.q_proj"],
  ],
  ["bert", BERT[0], BERT[2], [`bert.${BERT[0]}`]],
  ["llama", Q, DOWN, ["layers.0.self_attn.q_proj", "model.layers.0.self_attn.qkv_proj"]],
])("in a %s, a target for %s matches its other names, and no other layer", async (model_type, layer, other, names) => {
  const { config } = await cast(
    modelOf({ model_type }, [layer, other]),
    "--plan",
    planOf({ [layer]: "int8", [other]: FP8 }),
  );
  for (const name of [layer, ...names]) {
    expect(formatsFor(config, name), name).toEqual(["pack-quantized"]);
    expect(formatsFor(config, name.replace(/\d/, "$&1"))).toEqual([]);
  }
});

test("only the experts' target has their word in it, and it takes either name for a layer of theirs", async () => {
  const shared = "model.layers.1.mlp.shared_experts.down_proj";
  const expert = "model.layers.1.mlp.experts.0.down_proj";
  const input = modelOf({ model_type: "deepseek_v3" }, [shared, expert]);
  const { config } = await cast(input, "--plan", planOf({ [shared]: FP8, [expert]: "int8" }));
  const groups = Object.values(config.quantization_config.config_groups);
  expect(groups.filter(({ targets }) => targets.join().includes("experts"))).toMatchObject([
    { format: "pack-quantized" },
  ]);
  expect([shared, expert, EXPERTS[0]].map((name) => formatsFor(config, name))).toEqual([
    ["float-quantized"],
    ["pack-quantized"],
    ["pack-quantized"],
  ]);
});

test("what is not packed takes 16 bits where it fits, but for constants and what is excluded", async () => {
  const tensors = {
    "large.bias": ["F32", [2], Float32Array.of(1, 1e6)],
    "rotary_emb.inv_freq": ["F32", [2], Float32Array.of(1, 0.1)],
  };
  const input = modelOf(LLAMA, [O, DOWN, "lm_head"], { tensors });
  const { dtypes, config } = await cast(input, "--to", "nvfp4", "--exclude", "*.down_proj.*");
  expect(dtypes).toMatchObject({
    "lm_head.weight": "float16",
    "large.bias": "bfloat16",
    "rotary_emb.inv_freq": "float32",
    [`${DOWN}.weight`]: "float32",
  });
  expect(config).toMatchObject({ dtype: "float32", quantization_config: { dequantize: true } });
});

test("NVFP4 among other schemes makes the model, its scales and the rest BF16", async () => {
  const input = modelOf({ ...LLAMA, torch_dtype: "float32" }, [O, DOWN, "lm_head"]);
  const plan = planOf({ [O]: "nvfp4", [DOWN]: FP8, lm_head: FP8 });
  const { dtypes, config, json } = await cast(input, "--plan", plan);
  expect([config.dtype, config.torch_dtype, dtypes["lm_head.weight"], dtypes[`${DOWN}.weight_scale`]]).toEqual(
    Array(4).fill("bfloat16"),
  );
  expect(config.quantization_config.dequantize).toBeUndefined();
  expect(json.warnings).toMatchObject([{ code: "not-packed" }]);
});

test("--to fp16 narrows a model of any architecture, but for its constants", async () => {
  const tensors = { "rotary_emb.inv_freq": ["F32", [2], Float32Array.of(1, 0.1)] };
  const input = modelOf({ model_type: "new", text_config: { model_type: "part" } }, ["wte", "h.0.attn.c_attn"], {
    tensors,
  });
  const { dtypes, config } = await cast(input, "--to", "fp16");
  expect(dtypes).toEqual({
    "wte.weight": "float16",
    "h.0.attn.c_attn.weight": "float16",
    "rotary_emb.inv_freq": "float32",
  });
  expect(config).toEqual({
    model_type: "new",
    dtype: "float16",
    text_config: { model_type: "part", dtype: "float16" },
  });
});

test("a head that the file ties to the embedding is written once", async () => {
  const { dtypes } = await cast("fixtures/checkpoint-tied", "--to", "int8");
  expect(Object.keys(dtypes).filter((name) => /embed|head/.test(name))).toEqual(["model.embed_tokens.weight"]);
});

test("a vision tower is not packed", async () => {
  const layers = ["language_model.model.layers.0.mlp.down_proj", "vision_tower.vision_model.encoder.layers.0.mlp.fc1"];
  const { json } = await cast(modelOf({ model_type: "gemma3" }, layers), "--to", "int8");
  expect(json.tensors.map(({ cast }) => cast)).toEqual(["int8", "fp16"]);
});

test.each([
  ["an unknown architecture", () => [modelOf({ model_type: "new" }, [O]), "--to", "int8"], '"new" is not among'],
  ["no architecture", () => [modelOf({}, [O]), "--to", "int8"], "gives a model_type"],
  [
    "an unknown part",
    () => [modelOf({ model_type: "llava", text_config: { model_type: "new" } }, [O]), "--to", "int8"],
    'made of "new"',
  ],
  ["experts in NVFP4", () => [mixtral(), "--to", "nvfp4"], "for experts in NVFP4"],
  ["experts in tiles", () => [mixtral(), "--to", "fp8-e4m3:block-16"], "for experts in FP8"],
  ["experts left out", () => [mixtral(), "--to", "int8", "--exclude", "*.layers.1.*"], "that are not packed"],
  [
    "experts that differ",
    () => [mixtral(), "--plan", planOf({ [EXPERTS[0]]: "int8", [EXPERTS[1]]: "int4" })],
    "for experts in INT8 and INT4",
  ],
  [
    "fused layers that differ",
    () => [modelOf(LLAMA, [Q, K]), "--to", "int8", "--exclude", "*.k_proj.*"],
    "makes one matrix",
  ],
  [
    "two schemes in an encoder and decoder",
    () => [whisper(), "--plan", planOf({ [WHISPER[0]]: "int8", [WHISPER[1]]: FP8 })],
    "only one packed scheme",
  ],
  [
    "two schemes for sentence-transformers",
    () => [embedder(), "--plan", planOf({ [BERT[0]]: "int8", [BERT[1]]: FP8 })],
    "only one packed scheme",
  ],
])("%s is refused, and written only with --unverified", async (_, wordsOf, message) => {
  const [parent, words] = [folderWith(), wordsOf()];
  const error = (await refusal(["cast", ...words, "-o", `${parent}/out/`])).replace(/\s+/g, " ");
  expect(error).toContain(message);
  expect(error).toMatch(/to one file.*--unverified/);
  expect(readdirSync(parent)).toEqual([]);
  expect((await cast(...words, "--unverified")).json.checkpoint.verified).toBe(false);
});

test.each([
  ["llama", () => modelOf(LLAMA, [Q, K, O, DOWN, "lm_head"]), [Q, K, O, DOWN]],
  ["mixtral", mixtral, [O, ...EXPERTS]],
  ["whisper", whisper, WHISPER],
  ["sentence-transformers", embedder, BERT],
])("every default plan for %s is written, at the size that it said", async (_, modelFolder, layers) => {
  const input = modelFolder();
  const gradients = fileWith("gradients.safetensors", storedTensors(weightsOf(layers, 9)));
  for (const bits of ["4.5", "6", "10", "16"]) {
    const saved = `${folderWith()}/plan.json`;
    const words = ["--gradients", gradients, "--for", "compressed-tensors", "--bits", bits, "-o", saved, "--json"];
    const { json: plan } = await cli(["plan", input, ...words]);
    const { json } = await cast(input, "--plan", saved);
    expect([json.writtenBytes, json.warnings]).toEqual([plan.bytes, []]);
    expect(json.checkpoint.engines.filter(({ name, takes }) => name === "vLLM" && !takes)).toEqual([]);
  }
});

test("plan refuses a model outside the table, and gradients that miss the experts", async () => {
  const words = [
    "--gradients",
    fileWith("g.safetensors", storedTensors(weightsOf([O], 9))),
    "--for",
    "compressed-tensors",
  ];
  expect(await refusal(["plan", modelOf({ model_type: "new" }, [O]), ...words])).toContain("--unverified");
  expect(await refusal(["plan", mixtral(), ...words])).toContain("model.save_pretrained");
});

// The name is from models/bert.py, in vLLM 0.36 and in SGLang 1.0.
test("BERT's query, key and value are packed or ignored under the name that engines give them", async () => {
  const [packed, plain] = [0, 1].map((block) => `encoder.layer.${block}.attention`);
  const model = modelOf({ model_type: "bert" }, [`${packed}.self.query`, `${plain}.self.query`]);
  const { config } = await cast(model, "--to", "int8", "--exclude", `${plain}.*`);
  expect(formatsFor(config, `model.${packed}.output.qkv_proj`)).toEqual(["pack-quantized"]);
  expect(formatsFor(config, `model.${plain}.output.qkv_proj`)).toEqual([]);
  expect(config.quantization_config.ignore).toContain(`${plain}.output.qkv_proj`);
});
