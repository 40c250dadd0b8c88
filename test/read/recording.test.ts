import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { fileWith, folderWith } from "../support/files.js";
import { cli, findingCodes, refusal, scan } from "../support/product.js";

const folderOf = (name) => `fixtures/recordings/${name}`;
const textOf = (name, rank = 0) => readFileSync(`${folderOf(name)}/rank-${rank}.recording.jsonl`, "utf8");
const linesOf = (name, rank) =>
  textOf(name, rank)
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
const stepsOf = (name, rank) => linesOf(name, rank).filter(({ kind }) => kind === "step");
const written = (lines) =>
  fileWith("rank-0.recording.jsonl", lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
const VERSION_1 = readFileSync("fixtures/frozen/recording-1/rank-0.recording.jsonl", "utf8");
const GATE = { formats: "fp16", check: true };

test("a healthy BF16 run passes, with its float32 results listed but kept wide", async () => {
  const { gate, tensors, advice } = await scan(folderOf("healthy-bf16"), GATE);
  const results = stepsOf("healthy-bf16").flatMap(({ step, results }) =>
    results.map((result) => ({ ...result, step })),
  );
  expect(gate.passed).toBe(true);
  expect(tensors.map(({ step, name, estimated, keptWide }) => [step, name, estimated, keptWide ?? false])).toEqual(
    results.map(({ step, name, dtype }) => [step, name, true, dtype === "float32"]),
  );
  expect(advice.steps.map(({ step }) => step)).toEqual([1, 2, 4]);
});

test("gradients are gated at their step's scale, unless one is given", async () => {
  const own = await scan(folderOf("healthy-bf16"), GATE);
  const [{ log2Min, log2Max }] = own.advice.steps;
  const scalesOf = (role) =>
    new Set(own.tensors.filter((tensor) => tensor.step === 1 && tensor.role === role).map(({ scale }) => scale));
  expect([scalesOf("activation-gradients"), scalesOf("activations")]).toEqual([
    new Set([2 ** Math.floor((log2Min + log2Max) / 2)]),
    new Set([undefined]),
  ]);
  const passesAt = async (k) => (await scan(folderOf("healthy-bf16"), { ...GATE, scale: 2 ** k })).gate.passed;
  const highest = own.advice.lossScale.log2Max;
  expect([await passesAt(log2Min - 4), await passesAt(highest), await passesAt(highest + 1)]).toEqual([
    false,
    true,
    false,
  ]);
});

test("a step that no scale suits fails any gate", async () => {
  const lines = linesOf("healthy-bf16");
  const tiny = lines
    .find(({ step }) => step === 2)
    .results.find(({ role, dtype, count }) => role === "activation-gradients" && dtype === "bfloat16" && count >= 1024);
  for (const field of ["minAbs", "maxAbs", "rms"]) tiny[field] *= 2 ** -30;
  tiny.histogram[0] -= 30;
  const path = written(lines);
  const { gate } = await scan(path, { formats: "fp16", maxOverflow: 0 });
  expect(gate.violations).toMatchObject([{ name: tiny.name, step: 2, limit: "lossScale" }]);
});

test("the first overflow is named first, with its line of code", async () => {
  const first = stepsOf("overflow-bf16")[0].results.find(({ dtype, maxAbs }) => dtype === "bfloat16" && maxAbs > 65520);
  const { gate, advice } = await scan(folderOf("overflow-bf16"), { check: true });
  expect(gate.violations[0]).toMatchObject({ name: first.name, site: first.site, step: 1, cast: "fp16" });
  expect(advice.recommended.cast).toBe("bf16");
});

test("an FP16 run shows where its first Inf arose, and is not said to fit", async () => {
  const first = stepsOf("overflow-fp16")[0].results.find(({ inf, nan }) => inf + nan > 0);
  const { status, stdout } = await cli([folderOf("overflow-fp16"), "-f", "fp16", "--check"]);
  expect(status).toBe(1);
  expect(stdout.startsWith(`The run's first overflow arose in "${first.name}"`)).toBe(true);
  expect(stdout).not.toContain("fits");
});

test("a GradScaler's scale is undone, and a step that it skipped is a finding and no violation", async () => {
  const report = await scan(folderOf("scaler-fp16"), GATE);
  const { step, lossScale, results } = stepsOf("scaler-fp16").find(({ skipped }) => !skipped);
  const { name, maxAbs } = results.find(({ role }) => role === "gradients");
  expect(report.tensors.find((tensor) => tensor.step === step && tensor.name === name).maxAbs).toBe(maxAbs / lossScale);
  expect([report.gate.passed, findingCodes(report)]).toEqual([true, ["scaler-skipped-step"]]);
});

test("in an FP32 recording everything is judged", async () => {
  const { tensors, gate } = await scan(folderOf("large-residual-fp32"), GATE);
  expect([tensors.some(({ keptWide }) => keptWide), gate.passed]).toEqual([false, false]);
});

test("ranks are pooled by step and name", async () => {
  const ranks = [0, 1].map((rank) => stepsOf("two-ranks", rank)[0].results);
  const { tensors } = await scan(folderOf("two-ranks"));
  for (const { name, count, masked, maxAbs } of ranks[0]) {
    const twin = ranks[1].find((result) => result.name === name);
    expect(tensors.find((tensor) => tensor.name === name)).toMatchObject({
      count: count - masked + twin.count - twin.masked,
      maxAbs: Math.max(maxAbs, twin.maxAbs),
    });
  }
});

test("a recording's saved report is judged as its scan was", async () => {
  const output = `${folderWith()}/r.json`;
  const scanned = await scan(folderOf("scaler-fp16"), { ...GATE, output });
  expect((await cli(["report", output, "--check", "--json"])).json).toEqual(scanned);
  expect((await scan(folderOf("scaler-fp16"), { ...GATE, baseline: output })).gate.passed).toBe(true);
});

test("an operation that was not summarised is unread", async () => {
  const text = textOf("healthy-bf16").replace(/"unread": ?\[\]/, '"unread":[{"name":"fc/odd","reason":"sparse"}]');
  expect((await scan(fileWith("r.jsonl", text), GATE)).gate.violations).toMatchObject([
    { name: "fc/odd", limit: "unread" },
  ]);
});

test.each([
  [(text) => text.slice(0, -100), /cut short or damaged: line 2/],
  [(text) => text.split("\n").slice(0, 1).join("\n"), /cut short: step 1 is missing/],
  [(text) => text.replace(/"version": ?1/, '"version":3'), /version 3.*Upgrade/s],
  [(text) => text.replace(/"zeros": ?0/, '"zeros":7'), /do not agree/],
  [(text) => text.replace(/"role": ?"\w+"/, '"role":"x"'), /damaged recording: on line 2, results.0.role/],
])("a damaged recording of version 1 is refused (%#)", async (damage, message) => {
  expect(await refusal([fileWith("rank-0.recording.jsonl", damage(VERSION_1))])).toMatch(message);
});

test("a recording has no values for a scaled cast, or to write", async () => {
  expect(await refusal([folderOf("healthy-bf16"), "-f", "mxfp4"])).toContain("keeps only a histogram");
  expect(await refusal(["cast", folderOf("healthy-bf16"), "--to", "fp16", "-o", `${folderWith()}/x.npz`])).toContain(
    "recording",
  );
});

/** The healthy recording, with a change to the first result of its first step that `isWanted`. */
function planted(isWanted, change) {
  const lines = linesOf("healthy-bf16");
  const result = lines[1].results.find(isWanted);
  Object.assign(result, change(result));
  return {
    name: result.name,
    path: written(lines),
  };
}

test("a NaN fails the gate even in a result that is kept wide", async () => {
  const { name, path } = planted(
    ({ dtype, role }) => dtype === "float32" && role === "gradients",
    ({ count }) => ({ nan: 1, count: count + 1 }),
  );
  const { gate, advice } = await scan(path, GATE);
  expect([gate.violations, advice.recommended]).toMatchObject([[{ name, limit: "nonFinite" }], null]);
});

test("a small result's overflow fails the gate even when it is clamped", async () => {
  const large = { shape: [2], count: 2, zeros: 0, masked: 0, minAbs: 1e6, maxAbs: 1e6, rms: 1e6, histogram: [20, 2] };
  const { name, path } = planted(
    ({ dtype, role }) => dtype === "bfloat16" && role === "activations",
    () => large,
  );
  expect((await scan(path, { ...GATE, saturate: true })).gate.violations).toMatchObject([{ name, limit: "check" }]);
});

test("a gate with nothing to judge does not pass", async () => {
  expect(await refusal([folderOf("healthy-bf16"), "--check", "--include", "norm.weight"])).toContain(
    "nothing to judge",
  );
});

test("the scale that is chosen for a step is one that passes the gate's limits", async () => {
  expect((await scan(folderOf("healthy-bf16"), { formats: "fp16", minHeadroom: 11 })).gate.passed).toBe(true);
});

test("a cast's figures do not depend on the other casts", async () => {
  const statsOf = async (formats) => (await scan(folderOf("healthy-bf16"), { formats })).total.casts["fp8-e5m2"];
  expect(await statsOf("fp8-e5m2")).toEqual(await statsOf("fp16,fp8-e5m2"));
});

test("a recording that another tool has rewritten is read or refused, and never scanned as plain JSON", async () => {
  const lines = linesOf("overflow-bf16");
  const reordered = lines.map((line) => Object.fromEntries(Object.entries(line).reverse()));
  expect((await scan(written(reordered), GATE)).gate.violations[0].limit).toBe("check");
  expect(await refusal([fileWith("r.json", JSON.stringify(lines))])).toContain("damaged recording");
});
