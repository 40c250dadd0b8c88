import { readFileSync } from "node:fs";
import Ajv from "ajv";
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { planSchema } from "../../src/commands/plan/schema.js";
import { reportSchema } from "../../src/index.js";
import { configSchema } from "../../src/options/config.js";
import { openReport } from "../../src/report/saved.js";
import { fileWith, folderWith, readJson } from "../support/files.js";
import { cli, refusal, scan } from "../support/product.js";

const FILES = [
  "fixtures/grads.npy",
  "fixtures/inputs/state.json",
  "fixtures/inputs/stored.npz",
  "fixtures/samples/neural-field/checkpoint.pt",
  "fixtures/samples/neural-field/weight-grads.npz",
  "fixtures/samples/zero-gradient-biases/weight-grads.npz",
];
const FROZEN = "fixtures/frozen/version-1";

test("merging any split of the inputs gives the report of one scan", async () => {
  const folder = folderWith();
  const splits = fc
    .array(fc.integer({ min: -1, max: 2 }), { minLength: FILES.length, maxLength: FILES.length })
    .filter((parts) => parts.some((part) => part >= 0));
  const property = fc.asyncProperty(
    splits,
    fc.constantFrom("fp16,bf16", "fp16:saturate,mxfp4"),
    async (parts, formats) => {
      const groups = [0, 1, 2]
        .map((part) => FILES.filter((_, index) => parts[index] === part))
        .filter((group) => group.length > 0);
      const saved = groups.map((_, index) => `${folder}/${index}.json`);
      for (const [index, group] of groups.entries()) await scan(group, { formats, output: saved[index] });
      const merged = await cli(["report", ...saved, "--check", "--json"]);
      expect(merged.stdout).toBe((await cli([...groups.flat(), "-f", formats, "--check", "--json"])).stdout);
      const { total, advice } = await scan(groups.flat().sort(), { formats });
      expect(merged.json).toMatchObject({ total, advice: { ...advice, plan: expect.arrayContaining(advice.plan) } });
    },
  );
  await fc.assert(property, { numRuns: 20 });
});

test("a saved report renders as its scan did, with the roles and budget that it had", async () => {
  const [saved, flags] = [`${folderWith()}/r.json`, ["--role", "weights", "--budget", "0.1%"]];
  const { stdout } = await cli(["fixtures/grads.npy", ...flags, "-o", saved]);
  expect((await cli(["report", saved])).stdout).toBe(stdout);
  expect((await cli(["report", "-", "--json"], { stdin: [readFileSync(saved)] })).stdout).toBe(
    readFileSync(saved, "utf8"),
  );
});

test("a saved report can be gated anew, on some of its casts", async () => {
  const saved = `${folderWith()}/r.json`;
  await scan("fixtures/grads.npy", { output: saved, check: true });
  expect((await cli(["report", saved, "--check"])).status).toBe(1);
  expect((await cli(["report", saved, "--check", "-f", "bf16"])).status).toBe(0);
  expect(await cli(["report", saved])).toMatchObject({
    status: 0,
    stderr: expect.stringContaining("failed its gate when it was saved"),
  });
  expect(await refusal(["report", saved, "-f", "mxfp4"])).toContain("not for mxfp4");
});

test.each([
  ["fixtures/grads.npy", {}, /would count twice/],
  ["./fixtures/grads.npy", {}, /would count twice/],
  ["fixtures/inputs/scalar.npy", { scale: 2 }, /scales are 1 and 2\^1/],
  ["fixtures/inputs/scalar.npy", { formats: "fp16" }, /casts are fp16,bf16,tf32 and fp16/],
])("a report of %s with %j is not merged", async (file, options, message) => {
  const folder = folderWith();
  await scan("fixtures/grads.npy", { output: `${folder}/a.json` });
  await scan(file, { ...options, output: `${folder}/b.json` });
  expect(await refusal(["report", `${folder}/*.json`])).toMatch(message);
});

test.each([
  [() => "[1, 2]", /not a precision-scan report/],
  [(text) => text.slice(0, 500), /cut short/],
  [(text) => text.replace('"schemaVersion": 1', '"schemaVersion": 2'), /version 2.*Upgrade/s],
  [(text) => text.replace('"role":"', '"role":"x'), /tensors.0.role/],
  [(text) => text.replace('"casts":{"fp16"', '"casts":{"fp17"'), /no whole result for fp16/],
  [(text) => text.replace('"histogram":{', '"histogram":{"900":1,'), /histogram/],
])("a damaged report is refused", async (damage, message) => {
  expect(await refusal(["report", fileWith("r.json", damage(readFileSync(`${FROZEN}/report.json`, "utf8")))])).toMatch(
    message,
  );
});

test("a report opens as JSON.parse reads it, however it is laid out and however long a name is", async () => {
  const report = await scan({ name: 'é"\n'.repeat(100_000), data: Float32Array.of(0.1, -3e-30) });
  for (const text of [JSON.stringify(report), `\ufeff${JSON.stringify(report, null, "\t")}\r\n`])
    expect(await openReport(fileWith("r.json", text))).toEqual(report);
});

test("a report of schema version 1 opens whole, and works as a baseline", async () => {
  const frozen = readJson(`${FROZEN}/report.json`);
  expect(await openReport(`${FROZEN}/report.json`)).toEqual(frozen);
  const { json } = await cli(["report", `${FROZEN}/report.json`, "--baseline", `${FROZEN}/report.json`, "--json"]);
  expect(json.tensors).toEqual(frozen.tensors);
  expect(json.gate.violations.filter(({ limit }) => limit === "baseline")).toEqual([]);
});

test("a config of the first release opens, and is valid under the published schema", async () => {
  const config = `${FROZEN}/precision-scan.config.json`;
  expect(new Ajv({ allowUnionTypes: true }).validate(readJson("docs/config.schema.json"), readJson(config))).toBe(true);
  const report = await scan("fixtures/samples/neural-field/weight-grads.npz", { config });
  expect(report).toMatchObject({
    scale: 1024,
    excluded: 1,
    advice: { budget: 0.01 },
    gate: { passed: true, missingTensors: expect.any(Array) },
  });
});

test.each(Object.entries({ report: reportSchema, config: configSchema, plan: planSchema }))(
  "the published %s schema is up to date (npm run schemas)",
  (name, schema) => {
    expect(readJson(`docs/${name}.schema.json`)).toEqual(z.toJSONSchema(schema, { target: "draft-7", io: "input" }));
  },
);
