import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { contentsOf, fileWith, folderWith, npy, readJson, safetensors, withValues } from "../../support/files.js";
import { cli, noise, refusal } from "../../support/product.js";
import { storedTensors } from "../../support/writers.js";

const compared = async (...words) => (await cli(["compare", ...words, "--json"])).json;
const fileOf = (tensors) => fileWith("model.safetensors", safetensors(tensors));
const limitsOf = ({ gate }) => gate.violations.map(({ name, limit }) => [name, limit]);
const norm = (values) => Math.sqrt(values.reduce((sum, value) => sum + value * value, 0));

/** BF16 is the high half of a float32. */
function asBfloat16(values) {
  const bits = new Uint32Array(Float32Array.from(values).buffer);
  const codes = Uint16Array.from(bits, (word) => (word + 0x7fff + ((word >>> 16) & 1)) >>> 16);
  return fileWith("other.npy", npy(codes, [codes.length], { descr: "<V2" }));
}

test("the errors are those of plain arithmetic, at any length", async () => {
  const reference = noise(2051, 1);
  const other = noise(2051, 0.01, 2).map((value, index) => value + reference[index]);
  const differences = Array.from(other, (value, index) => Math.abs(value - reference[index]));
  const { tensors, gate } = await compared(fileWith("a.npy", npy(reference)), fileWith("b.npy", npy(other)));
  expect(tensors[0].l2).toBeCloseTo(norm(differences) / norm(reference), 14);
  expect(tensors[0].maxAbs).toBe(Math.max(...differences));
  expect(gate).toBeNull();
});

test.each([1e300, 1e-300])("float64 near %d neither overflows nor vanishes", async (size) => {
  const files = [
    [3, 4],
    [3, 4.5],
  ].map((values) => fileWith("a.npy", npy(Float64Array.from(values, (value) => value * size))));
  const [{ l2, maxAbs }] = (await compared(...files)).tensors;
  expect(l2).toBeCloseTo(0.1, 12);
  expect(maxAbs / size).toBeCloseTo(0.5, 12);
});

test("a right conversion has the expected error, and passes", async () => {
  const reference = noise(20_000, 0.02);
  const { tensors, gate } = await compared(fileWith("a.npy", npy(reference)), asBfloat16(reference), "--check");
  expect(tensors[0].l2 / tensors[0].expectedL2).toBeGreaterThan(0.97);
  expect(tensors[0].l2 / tensors[0].expectedL2).toBeLessThanOrEqual(1 + 1e-12);
  expect(gate).toEqual({ passed: true, violations: [] });
});

test("values that the type holds exactly are still expected to have its noise, a step over √12", async () => {
  const { tensors } = await compared(fileWith("a.npy", npy(Float32Array.of(1, 1))), asBfloat16([1, 1 + 2 ** -7]));
  expect(tensors[0].expectedL2).toBeCloseTo(2 ** -7 / Math.sqrt(12), 12);
});

test("a short stretch that is wrong fails, though the tensor's L2 error would pass", async () => {
  const reference = noise(2 ** 18, 1);
  const other = reference.map((value, index) => (index >= 5120 && index < 5184 ? 1.1 * value : value));
  const { tensors, gate } = await compared(fileWith("a.npy", npy(reference)), asBfloat16(other), "--check");
  expect(tensors[0].l2).toBeLessThan(2 * tensors[0].expectedL2);
  expect(gate.violations[0].message).toContain("is off in the 256 values from [5120]");
});

test("clamping is not what a cast is expected to do", async () => {
  const reference = fileOf({ w: [1, 1e5] });
  const other = join(folderWith(), "half.safetensors");
  await cli(["cast", reference, "--to", "fp16:saturate", "-o", other]);
  expect(limitsOf(await compared(reference, other, "--check"))).toEqual([["w", "check"]]);
});

const REFERENCE = { fine: [1, 2], off: [1, 2], broken: [1, 2], longer: [1, 2], gone: [1, 2] };
const OTHER = { extra: [1], longer: [1, 2, 3], broken: [1, NaN], off: [1, 2.01], fine: [1, 2] };

test("the answer opens with the first tensor that went wrong, in the reference's order", async () => {
  const { status, stdout } = await cli(["compare", fileOf(REFERENCE), fileOf(OTHER)], { env: { COLUMNS: "100" } });
  expect(status).toBe(0);
  expect(stdout.split("\n\n")[1]).toMatch(
    /^ {2}off has an L2 error of 4.5e-3, .* times what float32 alone explains.*first of 3.*Only in the reference: 1 tensor,\s+gone/s,
  );
});

test("--check fails on each kind of fault, and not on a tensor that only the other has", async () => {
  const { status, json, stderr } = await cli(["compare", fileOf(REFERENCE), fileOf(OTHER), "--check", "--json"]);
  expect(limitsOf(json)).toEqual([
    ["off", "check"],
    ["broken", "nonFinite"],
    ["longer", "shape"],
    ["gone", "missing"],
  ]);
  expect(json).toMatchObject({ onlyInReference: ["gone"], onlyInOther: ["extra"] });
  expect(json.tensors.map(({ nonFinite }) => nonFinite)).toEqual([0, 0, 1, 0]);
  expect(status).toBe(1);
  expect(stderr).toContain("broken has 1 new NaN or Inf value; the first is at [1].");
});

test("a Trainer's checkpoint passes against its own cast, which leaves the optimizer behind", async () => {
  const [checkpoint, small] = ["fixtures/optimizers/trainer/checkpoint-5", `${folderWith({})}/small/`];
  await cli(["cast", checkpoint, "--to", "fp8-e4m3:per-row", "-o", small]);
  const { status, stdout } = await cli(["compare", checkpoint, small, "--check"]);
  // Adam keeps two moments of each parameter that PyTorch stepped.
  const moments = 2 * Object.keys(readJson("fixtures/expected/optimizers.json")["trainer/checkpoint-5"]).length;
  expect(stdout).toContain(`Passed over ${moments} tensors of optimizer state`);
  expect(status).toBe(0);
});

test.each([
  ["a weight", "fc.bias", {}],
  ["a weight that is named like state", "encoder.momentum", {}],
  ["a master weight", "optimizer.fp32_from_fp16.0", {}],
  ["state, where the other has the rest", "optimizer.state.0.exp_avg_sq", { "optimizer.state.0.exp_avg": [1] }],
])("beside optimizer state, %s is still missing", async (_, name, kept) => {
  const reference = fileOf({ "fc.weight": [1], "optimizer.state.0.exp_avg": [1], [name]: [1] });
  const result = await compared(reference, fileOf({ "fc.weight": [1], ...kept }), "--check");
  expect(limitsOf(result)).toEqual([[name, "missing"]]);
});

test("--max-l2-error sets a limit in place of the expected error, and the filters narrow the gate", async () => {
  const words = ["compare", fileOf(REFERENCE), fileOf(OTHER), "--include", "{fine,off}", "--check", "--max-l2-error"];
  expect((await cli([...words, "1%"])).status).toBe(0);
  expect(limitsOf((await cli([...words, "0.1%", "--json"])).json)).toEqual([["off", "l2Error"]]);
});

test("NaN and Inf in the reference are left out, with a warning", async () => {
  const result = await compared(
    fileOf({ mask: [-Infinity, NaN, Infinity, 1] }),
    fileOf({ mask: [-Infinity, NaN, 65504, 1] }),
    "--check",
  );
  expect(result).toMatchObject({ tensors: [{ l2: 0, nonFinite: 0 }], gate: { passed: true } });
  expect(result.warnings.map(({ code }) => code)).toEqual(["non-finite-input", "made-finite"]);
});

test("any value fails where the reference is all zero", async () => {
  expect(await compared(fileOf({ bias: [0, 0] }), fileOf({ bias: [0, 1e-9] }), "--check")).toMatchObject({
    tensors: [{ l2: null }],
    gate: { passed: false },
  });
});

test("unread data fails the gate, unless it is allowed, and is said either way", async () => {
  const words = ["compare", "fixtures/inputs/unread.pt", "fixtures/inputs/unread.pt", "--check"];
  expect((await cli(words)).status).toBe(1);
  const { status, stdout } = await cli([...words, "--allow-unread"]);
  expect(status).toBe(0);
  expect(stdout).toContain("Not everything was compared.");
});

test("names pair through a wrapper's prefix, and the filters go by the reference's", async () => {
  const result = await compared(
    fileOf({ "module.a": [1], "module.b": [1] }),
    fileOf({ a: [1], b: [2] }),
    "--exclude",
    "module.b",
  );
  expect(result).toMatchObject({ tensors: [{ name: "module.a", other: { name: "a" } }], onlyInOther: [] });
});

test("a tied tensor pairs under whichever name the other kept", async () => {
  const { skipped, tensors } = (await cli(["fixtures/inputs/tied.pt", "--json"])).json;
  const alias = skipped.find(({ code }) => code === "alias");
  const original = tensors.find(({ name }) => alias.reason === `alias of ${name}`);
  const result = await compared("fixtures/inputs/tied.pt", fileOf({ [alias.name]: [1] }));
  expect(result.tensors.map(({ name }) => name)).toEqual([alias.name]);
  expect(result.onlyInReference).not.toContain(original.name);
});

test("two picked tensors pair whatever their names", async () => {
  expect((await compared(`${fileOf({ a: [3], b: [1] })}::a`, `${fileOf({ c: [6], d: [1] })}::c`)).total.l2).toBe(1);
});

test("-o writes JSON and Markdown, in which a name stays text", async () => {
  const [json, markdown] = ["c.json", "c.md"].map((name) => join(folderWith(), name));
  await cli(["compare", fileOf({ "<b>|x": [1] }), fileOf({ "<b>|x": [2] }), "--check", "-o", json, "-o", markdown]);
  expect(readJson(json).tensors[0].l2).toBe(1);
  expect(readFileSync(markdown, "utf8")).toContain("**&lt;b&gt;\\|x has an L2 error of 1,");
});

test("inputs with nothing in common, and outputs that cannot be, are refused", async () => {
  const reference = fileWith("a.json", '{"a": [1], "b": [1]}');
  const html = join(folderWith(), "c.html");
  expect(await refusal(["compare", reference, fileOf({ c: [1] })])).toMatch(
    /no tensor in common: .* has "a" and "b", .* has "c"/,
  );
  expect(await refusal(["compare", reference, reference, "--include", "z"])).toContain(
    "the selection leaves no values",
  );
  expect(await refusal(["compare", reference, reference, "-o", html])).toContain("the kinds are .json and .md");
  await refusal(["compare", reference, reference, "-o", reference]);
  expect(existsSync(html)).toBe(false);
});

test("neither --threads nor the order of storage changes a figure", async () => {
  const shape = [2100, 2001];
  const reference = new Float32Array(shape[0] * shape[1]).map((_, index) => 1 + (index % 1009) / 1013);
  const other = reference.map((value, index) => value + (index % 7) / 1000);
  const transposed = other.map((_, index) => other[(index % shape[0]) * shape[1] + Math.floor(index / shape[0])]);
  const first = fileWith("a.npy", npy(reference, shape));
  const plain = await compared(first, fileWith("b.npy", npy(other, shape)), "--threads", "1");
  const shared = await compared(first, fileWith("b.npy", npy(transposed, shape, { fortran: true })), "--threads", "3");
  expect(shared.total).toEqual(plain.total);
});

const SCHEMES = ["fp8-e4m3:per-row", "fp8-e4m3:block-16", "int8", "int4:group-16", "nvfp4"];
const MODEL = "fixtures/optimizers/trainer/checkpoint-5";

async function quantised(cast) {
  const source = folderWith(
    Object.fromEntries(["model.safetensors", "config.json"].map((name) => [name, readFileSync(join(MODEL, name))])),
  );
  const folder = join(folderWith(), "quantised");
  expect((await cli(["cast", source, "--to", cast, "--unverified", "-o", `${folder}/`])).status).toBe(0);
  return { source, folder };
}

/** Lets `change` rewrite the bytes of one tensor in a safetensors file. */
function rewrite(file, name, change) {
  const bytes = readFileSync(file);
  const dataStart = 8 + Number(bytes.readBigUInt64LE());
  const [start, end] = JSON.parse(bytes.toString("utf8", 8, dataStart))[name].data_offsets;
  change(bytes.subarray(dataStart + start, dataStart + end));
  writeFileSync(file, bytes);
}

test.each(SCHEMES)("a checkpoint in %s passes, and fails with one wrong scale, naming the tensor", async (cast) => {
  const { source, folder } = await quantised(cast);
  const right = await compared(source, folder, "--check");
  expect(right.gate.passed).toBe(true);
  expect(right.total.l2 / right.total.expectedL2).toBeCloseTo(1, 0.8);

  const module = "model.layers.1.mlp.up_proj";
  const scale = `${module}.${cast === "nvfp4" ? "weight_global_scale" : "weight_scale"}`;
  rewrite(join(folder, "model.safetensors"), scale, (bytes) => bytes.writeFloatLE(4 * bytes.readFloatLE()));
  const { status, stdout } = await cli(["compare", source, folder, "--check"]);
  expect(status).toBe(1);
  expect(stdout.split("\n\n")[2]).toMatch(new RegExp(`^  ${module}.weight `));
  expect(stdout).toContain("Gate failed: 1 violation.");
});

test("a floating scheme's expected error is the cast's, as a scan gives it", async () => {
  const { source, folder } = await quantised("nvfp4");
  const name = "model.layers.0.mlp.down_proj.weight";
  const { json } = await cli([source, "-f", "nvfp4", "--include", name, "--json"]);
  const { tensors } = await compared(source, folder, "--include", name);
  expect(tensors[0].expectedL2).toBeCloseTo(json.tensors[0].casts.nvfp4.error.l2, 6);
});

test("a GGUF tensor is expected to be off by its stored steps over √12, and one wrong block scale fails", async () => {
  const bytes = readFileSync("fixtures/containers/gguf/types.gguf");
  const file = fileWith("types.gguf", bytes);
  const { name, shape } = (await cli([file, "--json"])).json.tensors.find(({ quantised }) => quantised === "Q8_0");
  const decoded = (await contentsOf(file)).tensors[name].values;
  // Q8_0 has blocks of 32 with one step each, of which every value is a whole multiple.
  const stepOf = (block) => Math.max(...block.map(Math.abs)) / 127;
  const steps = decoded.map((_, index) => stepOf(decoded.slice(index - (index % 32), index - (index % 32) + 32)));
  const against = (values) =>
    compared(fileWith("w.npy", npy(Float32Array.from(values), shape)), `${file}::${name}`, "--check");

  const { tensors, gate } = await against(decoded);
  expect(tensors[0].expectedL2 / (norm(steps) / Math.sqrt(12) / norm(decoded))).toBeCloseTo(1, 1);
  expect(gate.passed).toBe(true);
  const amax = steps.indexOf(Math.max(...steps));
  const halved = decoded.map((value, index) => (index >= amax && index < amax + 32 ? value / 2 : value));
  expect((await against(halved)).gate.passed).toBe(false);
});

const WEIGHT = { rows: 32, columns: 512 };

/**
 * Symmetric codes with a byte each, under scales that are `slack` times what each group needs. A group of zeros gets 1.
 * The scales are then stored `wrongBy` times as large.
 */
function integerCheckpoint(reference, { slack = 1, bits = 8, group = 32, wrongBy = 1 } = {}) {
  const { rows, columns } = WEIGHT;
  const scales = Float32Array.from({ length: reference.length / group }, (_, index) => {
    const magnitudes = Array.from(reference.subarray(index * group, (index + 1) * group), Math.abs);
    return (slack * Math.max(...magnitudes)) / (2 ** (bits - 1) - 1) || 1;
  });
  const codes = Int8Array.from(reference, (value, index) => Math.round(value / scales[Math.floor(index / group)]));
  const tensors = {
    "w.weight": ["I8", [rows, columns], codes],
    "w.weight_scale": ["F32", [rows, columns / group], scales.map((scale) => scale * wrongBy)],
  };
  const config = { quantization_config: { config_groups: { all: { weights: { num_bits: bits } } } } };
  const folder = folderWith({ "model.safetensors": storedTensors(tensors), "config.json": JSON.stringify(config) });
  return join(folder, "model.safetensors");
}

function comparedWithCodes(reference, checkpoint) {
  return compared(
    fileWith("w.npy", npy(reference, [WEIGHT.rows, WEIGHT.columns])),
    `${checkpoint}::w.weight`,
    "--check",
  );
}

const weights = () => noise(WEIGHT.rows * WEIGHT.columns, 0.02);

test.each([
  [1, true],
  [1.9, true],
  [3, false],
  [1000, false],
])("scales that are %d times what the values need, with codes to match, pass: %s", async (factor, passes) => {
  expect((await comparedWithCodes(weights(), integerCheckpoint(weights(), { slack: factor }))).gate.passed).toBe(
    passes,
  );
});

test("codes of 4 bits with a byte each are expected to be as coarse as that", async () => {
  const { tensors, gate } = await comparedWithCodes(weights(), integerCheckpoint(weights(), { bits: 4 }));
  expect(tensors[0].l2 / tensors[0].expectedL2).toBeCloseTo(1, 1);
  expect(gate.passed).toBe(true);
});

test.each([
  [1, true],
  [0.5, false],
])("values far below their steps leave no room for scales that are off by %d. Passes: %s", async (wrongBy, passes) => {
  const reference = weights().map((value, index) => (index % WEIGHT.columns === 7 ? 5 : value));
  const checkpoint = integerCheckpoint(reference, { bits: 3, group: WEIGHT.columns, wrongBy });
  const { tensors, gate } = await comparedWithCodes(reference, checkpoint);
  expect(gate.passed).toBe(passes);
  if (passes) expect(tensors[0].expectedL2).toBeLessThan(3 * tensors[0].l2);
});

test("a stretch that rounds to zeros passes with one near tie that went the other way", async () => {
  const tied = (value) => weights().fill(0.2, 0, 256).with(5, value).with(300, 7);
  const checkpoint = integerCheckpoint(tied(0.501), { bits: 4, group: WEIGHT.columns });
  expect((await comparedWithCodes(tied(0.499), checkpoint)).gate.violations).toEqual([]);
});

test("the scale of a group of zeros is no step", async () => {
  const reference = weights().fill(0, 0, WEIGHT.columns);
  const { tensors } = await comparedWithCodes(reference, integerCheckpoint(reference));
  expect(tensors[0].l2 / tensors[0].expectedL2).toBeCloseTo(1, 1);
});

test("an outlier that was clamped passes, and one that grew by as much does not", async () => {
  const [small, large] = [0.1, 0.11].map((outlier) => weights().with(100, outlier));
  const against = (reference, quantised) => comparedWithCodes(reference, integerCheckpoint(quantised));
  expect((await against(large, small)).gate.passed).toBe(true);
  expect((await against(small, large)).gate.violations[0].message).toContain("is off in the 32 values from [0, 96]");
});

/** Where a block has its FP16 scales. */
const SCALE_OFFSETS = { Q4_0: [0], Q3_K: [108], Q2_K: [80, 82] };

test.each([
  ["Q4_0", 0],
  ["Q4_0", 2],
  ["Q3_K", 2],
  ["Q2_K", 0],
  ["Q2_K", 2],
])("in %s, one block's scale that is %d times the right one fails", async (scheme, factor) => {
  const file = "fixtures/containers/gguf/types.gguf";
  const bytes = readFileSync(file);
  const passes = async () =>
    (await compared(`${file}::F32`, `${fileWith("types.gguf", bytes)}::${scheme}`, "--check")).gate.passed;
  expect(await passes()).toBe(true);
  const block = await withValues(file, (tensors) => tensors[scheme].source.offset);
  // Adding 1 to a half's exponent doubles it.
  for (const at of SCALE_OFFSETS[scheme].map((offset) => block + offset))
    bytes.writeUInt16LE(factor === 0 ? 0 : bytes.readUInt16LE(at) + 0x400, at);
  expect(await passes()).toBe(false);
});

test.each([
  [-Infinity, 0],
  [-Infinity, 1e4],
  [NaN, 1],
])("%d in the reference that became %d fails", async (before, after) => {
  expect(limitsOf(await compared(fileOf({ w: [before, 1] }), fileOf({ w: [after, 1] }), "--check"))).toEqual([
    ["w", "nonFinite"],
  ]);
});

const converted = (name) => [`fixtures/pairs/${name}.onnx`, `fixtures/pairs/${name}-fp16.onnx`];

test.each([["--check"], ["--max-l2-error=1%"]])(
  "a converter's clamped masks and epsilons are listed, and pass %s",
  async (flag) => {
    const { tensors, total, gate } = await compared(...converted("masked"), flag);
    expect(Object.fromEntries(tensors.map(({ name, clamped }) => [name, clamped?.kind]))).toEqual({
      "/Constant_output_0": "mask",
      "/LayerNorm/Constant_output_0": "epsilon",
      val_7: "mask",
      weight: undefined,
    });
    expect(total.l2).toBeLessThan(2 ** -11);
    expect(gate.passed).toBe(true);
    expect((await cli(["compare", ...converted("masked")])).stdout).toContain("Clamped from -3.4e38 to -10000");
  },
);

test("a weight, a factor or a scale that the converter clamped fails", async () => {
  const { gate } = await compared(...converted("clamped"), "--check");
  expect(gate.violations.map(({ name }) => name).sort()).toEqual(["/Constant_output_0", "input_scale", "weight"]);
});

const IMPORTANCE = ["fixtures/pairs/importance-f16.gguf", "fixtures/pairs/importance.gguf"];

test.each([
  ["Q3_K", 108, 110],
  ["Q6_K", 208, 210],
  ["Q4_0", 0, 18],
  ["Q4_1", 0, 20],
  ["Q5_0", 0, 22],
  ["Q5_1", 0, 24],
])("%s made with an importance matrix passes, and fails with one wrong scale", async (scheme, scaleAt, blockBytes) => {
  const passes = async (bytes) =>
    (await compared(`${IMPORTANCE[0]}::Q4_0`, `${fileWith("q.gguf", bytes)}::${scheme}`, "--check")).gate.passed;
  expect(await passes(readFileSync(IMPORTANCE[1]))).toBe(true);
  const at = (await withValues(IMPORTANCE[1], (tensors) => tensors[scheme].source.offset)) + 7 * blockBytes + scaleAt;
  // A half's exponent starts at 0x400.
  const changes = [() => 0, (code) => code + 0x400, ...(scheme === "Q3_K" ? [] : [(code) => code - 0x400])];
  for (const change of changes) {
    const bytes = readFileSync(IMPORTANCE[1]);
    bytes.writeUInt16LE(change(bytes.readUInt16LE(at)), at);
    expect(await passes(bytes)).toBe(false);
  }
});

test("an unread tensor counts once, and not also as missing", async () => {
  const result = await compared(...IMPORTANCE, "--check");
  expect([limitsOf(result), result.onlyInReference]).toEqual([[["IQ4_NL", "unread"]], []]);
  expect((await compared(...IMPORTANCE, "--check", "--allow-unread")).gate.passed).toBe(true);
  expect(limitsOf(await compared(IMPORTANCE[1], IMPORTANCE[1], "--check"))).toEqual([["IQ4_NL", "unread"]]);
});

test("an epsilon that vanishes fails, though a cast does no better", async () => {
  const half = fileWith("half.npy", npy(Uint16Array.of(0), [1], { descr: "<f2" }));
  expect(limitsOf(await compared(`${fileOf({ eps: [1e-12] })}::eps`, half, "--check"))).toEqual([["eps", "check"]]);
});
