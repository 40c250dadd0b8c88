import { expect, test } from "vitest";
import { readJson } from "../../support/files.js";
import { cli, findingCodes, noise, scan, scanVectors } from "../../support/product.js";

const EXPECTED = readJson("fixtures/expected/advice.json");
const messageOf = (report, code) => report.advice.findings.find((finding) => finding.code === code)?.message;
const flat = (text) => text.replace(/\s+/g, " ");

test("the plan keeps rotary frequencies and a router's bias as stored", async () => {
  const { advice } = await scan("fixtures/advice/constants-model.safetensors");
  expect(Object.fromEntries(advice.plan.map(({ name, cast }) => [name, cast]))).toEqual({
    "mlp.gate.e_score_correction_bias": null,
    "mlp.gate.weight": "fp16",
    "rotary_emb.inv_freq": null,
  });
});

test("a mask is named, with digits that differ, and still fails the gate", async () => {
  const { status, stdout } = await cli(["fixtures/advice/mask-model.safetensors", "-f", "bf16", "--check"]);
  expect(status).toBe(1);
  expect(flat(stdout)).toMatch(/reaches 3.4e38, past the format's largest value of 3.39e38.*torch.finfo\(dtype\).min/);
});

test.each([
  [[0, -1e9, 3], true],
  [[0, -1.00995e9, 3], true],
  [[0, -1.01005e9, 3], false],
  [[0, 1e9, 3], false],
  [[0, -3.7e8, 3], false],
  [[-4e8, -1e9, 3], false],
])("whether %j holds a mask is %s", async (x, isMask) => {
  expect(findingCodes(await scanVectors({ x })).includes("mask-value")).toBe(isMask);
});

test("untrained rows are counted, though the tensor fits", async () => {
  const report = await scan("fixtures/advice/untrained-rows.safetensors", { formats: "fp16" });
  expect(report.total.casts.fp16.verdict).toBe("fits");
  expect(messageOf(report, "vanishing-cluster")).toMatch(
    new RegExp(`^${EXPECTED.untrainedValues} values in "embed_tokens.weight"`),
  );
});

test("one tiny value is no cluster", async () => {
  expect(findingCodes(await scanVectors({ weight: [...noise(99, 1), 1e-20] }))).not.toContain("vanishing-cluster");
});

test("Adam's state that has already underflowed is an error, and the same state in FP32 is none", async () => {
  const { stdout, json } = {
    ...(await cli(["fixtures/advice/adam-fp16.pt"])),
    json: await scan("fixtures/advice/adam-fp16.pt"),
  };
  expect(json.advice.findings[0]).toMatchObject({ code: "second-moment-already-zero", severity: "error" });
  expect(stdout).toMatch(new RegExp(`^Do not resume from adam-fp16.pt: ${EXPECTED["zeroSecondMoments-fp16"]} of`));
  expect(findingCodes(await scan("fixtures/advice/adam-fp32.pt"))).not.toContain("second-moment-already-zero");
});

test("gradients beside a GradScaler get the window of both readings, and no scale to paste", async () => {
  const { log2Min, log2Max } = (await scan("fixtures/advice/unscaled.pt")).advice.lossScale;
  const { stdout } = await cli(["fixtures/advice/still-scaled.pt"]);
  expect(flat(stdout)).toContain(
    `If so, the window is 2^${log2Min} to 2^${log2Max}; if they were saved after unscale_, it is 2^${log2Min - 16} to 2^${log2Max - 16}.`,
  );
  expect(stdout).not.toMatch(/scaler =|loss scale of/);
});

test.each([
  [1e-6, "scaler = torch.amp.GradScaler()  # finds its own scale\n"],
  [1e-13, "scaler = torch.amp.GradScaler(init_scale=2**"],
])("for gradients of %s the line to paste is %j", async (size, line) => {
  const stdin = [Buffer.from(JSON.stringify({ grads: [...noise(500, size)] }))];
  expect((await cli(["-"], { stdin })).stdout).toContain(line);
});

test("a flush that stays within the budget is not warned of", async () => {
  const weight = [...noise(500, 0.002)];
  const codesAt = async (budget) => findingCodes(await scanVectors({ weight }, { formats: "fp16", budget }));
  expect([await codesAt("0.5%"), await codesAt("0.01%")].map((codes) => codes.includes("flush-matters"))).toEqual([
    false,
    true,
  ]);
});

test("a list of long names is cut short, and counts the tensors that it leaves out", async () => {
  const stages = ["stem", "first", "second"].flatMap((stage) =>
    [0, 1].map((layer) => `resnet.encoder.${stage}.layers.${layer}.shortcut.normalization.running_var`),
  );
  const report = await scanVectors(Object.fromEntries(stages.map((name) => [name, [0.1]])));
  expect(messageOf(report, "keep-constant-wide")).toMatch(/^Keep "\S+\{0-1\}\S+" and 4 more as stored/);
});
