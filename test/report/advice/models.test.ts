/** The answer for whole models: those with constants, with vectors, or quantised already. */
import { readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { fileWith, folderWith, readJson } from "../../support/files.js";
import { cli, findingCodes, noise, refusal, scanVectors } from "../../support/product.js";
import { storedTensors } from "../../support/writers.js";

const MATRIX = ["F32", [16, 64], noise(1024, 0.05)];
const scalar = (value) => ["F32", [], Float32Array.of(value)];
const modelWith = (tensors) => fileWith("model.safetensors", storedTensors({ "fc.weight": MATRIX, ...tensors }));
const reportOf = async (...words) => (await cli([...words, "--json"])).json;
const textOf = async (...words) => (await cli(words)).stdout.replace(/\s+/g, " ");

describe("a graph's constants", () => {
  const [MASK, EPSILON] = ["/Constant_1_output_0", "/flows.3/Constant_193_output_0"];

  test("stay out of the choice, and the answer says which to clamp and which to keep wide", async () => {
    const model = modelWith({ [MASK]: scalar(-3.4028235e38), [EPSILON]: scalar(1e-12) });
    const { advice } = await reportOf(model);
    expect(advice.recommended.cast).toBe("fp16");
    expect(advice.plan.map(({ cast }) => cast)).toEqual(["fp16", null, null]);
    const text = await textOf(model);
    expect(text).toContain("Use FP16: every tensor but the constants fits");
    expect(text).toContain(`Clamp "${MASK}" to -65504`);
    expect(text).toContain(`Keep "${EPSILON}" wide`);
  });

  test.each([
    [1e-5, 0],
    [1e-6, 0],
    [1e-12, 1],
    [-1e9, 1],
    [1e5, 1],
  ])("one of %d gives the gate the exit code %d, and FP16 is still advised", async (value, status) => {
    const model = modelWith({ [EPSILON]: scalar(value) });
    expect((await cli([model, "-f", "fp16", "--check"])).status).toBe(status);
    const report = await reportOf(model);
    expect(report.advice.recommended.cast).toBe("fp16");
    expect(findingCodes(report).includes("constant-out-of-range")).toBe(status === 1);
  });

  test("are no excuse for a weight or a quantisation scale of the same size", async () => {
    for (const name of ["gate.weight", "attn.k_scale"])
      expect((await cli([modelWith({ [name]: scalar(1e-6) }), "-f", "fp16", "--check"])).status).toBe(1);
  });
});

describe("a quantised model", () => {
  test.each(["gguf/types.gguf", "quantised/deepseek"])("%s is told what it is stored in", async (path) => {
    const folder = folderWith();
    const outputs = ["md", "html"].map((kind) => `${folder}/report.${kind}`);
    const words = [`fixtures/containers/${path}`, "-f", "bf16,tf32"];
    const terminal = await textOf(...words, ...outputs.flatMap((output) => ["-o", output]));
    for (const text of [terminal, ...outputs.map((output) => readFileSync(output, "utf8"))]) {
      expect(text).toMatch(/Already quantised: stored as .*Its decoded weights are in range for BF16 and TF32/);
      expect(text).not.toMatch(/Use (B|T)F/);
    }
    const { advice, tensors } = await reportOf(...words);
    expect(advice.recommended).toBeNull();
    expect(new Set(advice.storedAs)).toEqual(new Set(tensors.flatMap(({ quantised }) => quantised ?? [])));
  });

  test("whose decoded weights overflow FP16 is told what to run in", async () => {
    // 0x7e is 448 in E4M3, and 448 × 256 is past 65504.
    const model = modelWith({
      "up.weight": ["F8_E4M3", [2, 2], Uint8Array.of(0x7e, 0x7e, 0x7e, 0x7e)],
      "up.weight_scale": scalar(256),
    });
    expect(await textOf(model)).toContain("but out of range for FP16. Run it in BF16.");
    expect((await reportOf(model)).advice.recommended.cast).toBe("bf16");
  });

  test("whose weights cannot be read gets no advice from what is left", async () => {
    const model = fileWith(
      "model.safetensors",
      storedTensors({ "fc.qweight": ["I32", [64, 64]], "fc.bias": ["F32", [4], noise(4, 1)] }),
    );
    expect((await reportOf(model)).advice.recommended).toBeNull();
    expect(await textOf(model)).toMatch(/No format is recommended, since >99\.9% of the bytes were not read/);
  });
});

describe("at 8 bits", () => {
  const CASTS = "int8,fp8-e4m3:per-row,fp8-e5m2:per-row";
  /** One outlier makes INT8's step outlier / 127, and the rest are then off by that over √12. */
  const withOutlier = (length, outlier) => noise(length, 1).with(0, outlier);

  test("a cast with less error never has the worse verdict", async () => {
    const rows = [8, 15, 25, 60].map((outlier) => [
      `w${outlier}.weight`,
      ["F32", [1, 4096], withOutlier(4096, outlier)],
    ]);
    const { tensors } = await reportOf(modelWith(Object.fromEntries(rows)), "-f", CASTS);
    const results = tensors.flatMap(({ casts }) => Object.values(casts));
    expect(new Set(results.map(({ verdict }) => verdict))).toEqual(new Set(["fits", "degraded"]));
    for (const { verdict, error } of results) expect(verdict).toBe(error.l2 <= 2 ** -4 ? "fits" : "degraded");
  });

  test("vectors do not decide the answer, and are still gated", async () => {
    const model = modelWith({ "norm.bias": ["F32", [4096], withOutlier(4096, 60)] });
    expect(await textOf(model, "-f", CASTS, "--budget", "1%")).toContain("Use INT8: every matrix fits");
    const { gate } = await reportOf(model, "-f", "int8", "--check");
    expect(gate.violations.map(({ name }) => name)).toEqual(["norm.bias"]);
  });

  test("a report that was saved under INT8's earlier limit is judged by today's", async () => {
    const model = modelWith({ "up.weight": ["F32", [1, 4096], withOutlier(4096, 15)] });
    const saved = `${folderWith()}/saved.json`;
    await cli([model, "-f", "int8", "-o", saved]);
    const earlier = readJson(saved);
    earlier.tensors[1].casts.int8.verdict = "degraded";
    writeFileSync(saved, JSON.stringify(earlier));
    expect((await cli(["report", saved, "--check"])).status).toBe(0);
    expect((await cli([model, "-f", "int8", "--baseline", saved])).status).toBe(0);
  });
});

test("a bias's subnormals raise no warning, and a matrix's do", async () => {
  const small = noise(64, 2e-4);
  const codesOf = async (tensors) => findingCodes(await reportOf(modelWith(tensors)));
  expect(await codesOf({ "key.bias": ["F32", [64], small] })).not.toContain("flush-matters");
  expect(await codesOf({ "key.weight": ["F32", [8, 8], small] })).toContain("flush-matters");
});

test("FP32 weights on FP16's grid raise no finding, and gradients do", async () => {
  const values = Array.from({ length: 64 }, (_, index) => (index + 1) / 64);
  expect(findingCodes(await scanVectors({ weight: values }))).not.toContain("already-narrow");
  expect(findingCodes(await scanVectors({ grads: values }))).toContain("already-narrow");
});

test.each([
  ["containers/model.keras", []],
  ["containers/onnx/types.onnx", []],
  ["advice/rmsprop.pt", ["trial"]],
  ["optimizers/nadam.pt", ["trial"]],
  ["optimizers/optax.msgpack", ["updates --lr RATE"]],
  ["advice/adam-fp32.pt", ["updates", "trial"]],
  ["optimizers/trainer", ["trial"]],
  ["optimizers/trainer/checkpoint-5", ["updates", "trial"]],
])("for %s the commands that are suggested are %j, and they work", async (name, expected) => {
  const path = `fixtures/${name}`;
  const messages = (await reportOf(path)).advice.findings.map(({ message }) => message).join(" ");
  const suggested = [...messages.matchAll(/"precision-scan ([^"]+)"/g)].map(([, command]) => command);
  expect(suggested).toEqual(expected);
  for (const command of suggested.filter((words) => words !== "trial"))
    expect((await cli([...command.replace("RATE", "1e-3").split(" "), path])).status).toBe(0);
});

test("a cast that would turn a mask of Inf into NaN is not advised", async () => {
  const { advice } = await scanVectors({ mask: [0, 1, -Infinity] }, { formats: "fp8-e4m3,int8,fp16" });
  expect([advice.recommended.cast, advice.plan[0].cast]).toEqual(["fp16", "fp16"]);
});

test("saved figures are not gated under a config that asks for other formats", async () => {
  const folder = folderWith({ "config.json": '{"formats": ["fp16"]}' });
  await scanVectors({ weight: [1e6] }, { formats: "bf16", output: `${folder}/saved.json` });
  const words = ["report", `${folder}/saved.json`, "--config", `${folder}/config.json`];
  expect(await refusal([...words, "--check"])).toContain("the config asks for fp16");
  expect((await cli([...words, "--check", "-f", "bf16"])).status).toBe(0);
  expect((await cli(words)).status).toBe(0);
});
