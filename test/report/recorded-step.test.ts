/** What a recording says besides its ranges. python/tests holds the recorder's figures to real 16-bit steps. */
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { folderWith } from "../support/files.js";
import { cli } from "../support/product.js";

const FILE = "rank-0.recording.jsonl";
const pathOf = (fixture) => `fixtures/recordings/${fixture}`;
const checked = (path, format, ...flags) => cli([path, "-f", format, "--check", "--json", ...flags]);
const codesOf = ({ advice }) => advice.findings.map(({ code }) => code);
const shown = async (...words) => (await cli(words)).stdout.replace(/\s+/g, " ");

/** A fixture with each parameter's update changed. */
function withUpdates(fixture, change) {
  const lines = readFileSync(`${pathOf(fixture)}/${FILE}`, "utf8")
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
  for (const update of lines.flatMap(({ updates = [] }) => updates)) change(update);
  return folderWith({ [FILE]: lines.map((line) => `${JSON.stringify(line)}\n`).join("") });
}

test("BF16 weights that do not move fail, and BF16 is not recommended", async () => {
  const { status, json } = await checked(pathOf("slow-adam-bf16"), "bf16");
  expect(status).toBe(1);
  expect(json.gate.violations).toMatchObject([
    { name: "Adam.step", limit: "lostUpdates", cast: "bf16", allowed: 0.05 },
  ]);
  expect(json.gate.violations[0].found).toBeGreaterThan(0.95);
  expect(json.advice.recommended).toBeNull();
  expect(await shown(pathOf("slow-adam-bf16"))).toContain("With BF16 weights, Adam's step loses 97");
});

test("a BF16 run predicts the Inf that the same run's first step writes in FP16", async () => {
  const [{ json: predicted }, { json: real }] = await Promise.all([
    checked(pathOf("adam-bf16"), "fp16"),
    checked(pathOf("adam-fp16"), "fp16"),
  ]);
  const written = real.tensors.filter(({ name, step }) => step === 1 && name.endsWith("/Adam.step"));
  const share = (written[0].inf + written[0].nan + written[1].inf + written[1].nan) / (2 * 32 * 32);
  expect(predicted.gate.violations).toMatchObject([
    { limit: "optimizerState", step: 1, found: expect.closeTo(share, 1) },
  ]);
  expect(real.gate.violations[0]).toMatchObject({ name: "0.weight/Adam.step", limit: "nonFinite", step: 1 });
  expect(real.advice.findings[0].message).toContain("came from the optimizer's step");
  expect((await checked(pathOf("adam-bf16"), "bf16")).status).toBe(0);
});

test.each([
  [0.049, 0],
  [0.05, 1],
])("to lose %d of the step, by size, is exit %d", async (share, status) => {
  const folder = withUpdates("adam-bf16", (update) => {
    update.size = update.name === "0.weight" ? share * 1000 : 1000 - share * 1000;
    update.bfloat16.lost = update.name === "0.weight" ? update.size : 0;
  });
  expect((await checked(folder, "bf16")).status).toBe(status);
});

test("a small 16-bit part, such as a head beside FP32 adapters, counts by its share of the whole step", async () => {
  const folder = withUpdates("slow-adam-bf16", (update) => {
    if (update.name === "0.weight") Object.assign(update, { dtype: "float32", size: 100 * update.size });
  });
  expect((await checked(folder, "bf16")).status).toBe(0);
});

test("a second moment that vanishes fails without any Inf, unless the state is FP32", async () => {
  const finite = (stateDtype) =>
    withUpdates("adam-bf16", (update) => {
      update.stateDtype = stateDtype;
      update.float16.nonFinite = 0;
    });
  expect((await checked(finite("bfloat16"), "fp16")).json.gate.violations).toMatchObject([{ limit: "optimizerState" }]);
  expect((await checked(finite("float32"), "fp16")).status).toBe(0);
});

test("FP32 weights lose nothing, however small their updates", async () => {
  const { status, json } = await checked(pathOf("evaluation-fp32"), "fp16,bf16", "--exclude", "evaluation:*");
  expect(json.runs[0].updates[0].totals[0].bfloat16.lost).toBeGreaterThan(0);
  expect(status).toBe(0);
});

test("an optimizer that cannot be judged passes, by name", async () => {
  const { status, json } = await checked(pathOf("own-optimizer-bf16"), "bf16");
  expect(status).toBe(0);
  expect(codesOf(json)).toContain("optimizer-not-judged");
  expect(await shown(pathOf("own-optimizer-bf16"), "--check")).toContain("nor the step of SignDescent");
});

test("an evaluation that overflows fails, and says how much of it was seen", async () => {
  const { json } = await checked(pathOf("evaluation-fp32"), "fp16");
  expect(json.gate.violations[0]).toMatchObject({ name: "evaluation:0/mm", step: 3 });
  expect(codesOf(json)).toContain("evaluation-in-part");
  expect(await shown(pathOf("evaluation-fp32"), "-f", "fp16")).toContain("unless the code upcasts");
});

test("a loss scale of the program's own gives no window", async () => {
  const { json } = await checked(pathOf("own-scale-fp16"), "fp16");
  expect(json.advice.lossScale).toBeNull();
  expect(codesOf(json)).toContain("loss-scale-unknown");
});

test("a layer that starts at zero explains the zero gradient before it", async () => {
  const { json } = await checked(pathOf("zero-layer-fp32"), "bf16");
  expect(json.tensors.find(({ name }) => name === "0.weight.grad")).toMatchObject({ step: 1, nonzero: 0 });
  expect(codesOf(json)).not.toContain("all-zero-gradient");
});

test("a violation names the rank that overflows", async () => {
  const words = [pathOf("rank-1-overflows"), "-f", "fp16", "--check"];
  expect(await shown(...words)).toContain("0/mm at step 1 on rank 1");
  expect((await cli([...words, "--json"])).json.gate.violations[0].file).toMatch(/rank-1\.recording\.jsonl$/);
});

test.each([[[]], [["-f", "bf16"]], [["-f", "fp16"]]])(
  "the answer is about range, and advises no use: %j",
  async (flags) => {
    const text = await shown(pathOf("healthy-bf16"), ...flags);
    expect(text).toContain("Every result is in range for");
    expect(text).not.toMatch(/\bUse [A-Z]/);
  },
);
