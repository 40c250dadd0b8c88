import { expect, test } from "vitest";
import { fileWith, folderWith, readJson, safetensors } from "../../support/files.js";
import { cli, noise, refusal, scan, scanVectors } from "../../support/product.js";
import { safetensorsHeader } from "../../support/writers.js";

const flat = (text) => text.replace(/\s+/g, " ");
const codesOf = ({ warnings }) => warnings.map(({ code }) => code);

/** One float32, and 396 bytes of a type that we do not know. */
function mostlyUnread() {
  const entries = {
    norm: { dtype: "F32", shape: [1], data_offsets: [0, 4] },
    packed: { dtype: "F3", shape: [1056], data_offsets: [4, 400] },
  };
  return fileWith("model.safetensors", Buffer.concat([safetensorsHeader(JSON.stringify(entries)), Buffer.alloc(400)]));
}

test("unread data is said in the headline, with its share of the bytes", async () => {
  const { status, stdout } = await cli([mostlyUnread()]);
  expect(status).toBe(0);
  expect(flat(stdout)).toMatch(/No format is recommended, since 99.0% of the bytes were not read\. Not read: "packed"/);
});

test.each([[["--check"]], [["--max-overflow", "0"]], [["--min-headroom", "1"]]])(
  "unread data fails %j",
  async (flags) => {
    const { status, json } = await cli([mostlyUnread(), ...flags, "--json"]);
    expect([status, json.gate.violations]).toMatchObject([
      1,
      [{ name: "packed", cast: null, limit: "unread", found: 0.99 }],
    ]);
  },
);

test.each([
  [["--allow-unread"], "not the 1 unread"],
  [["--exclude", "packed"], "not the 1 that the filters left out"],
])("with %j the gate passes, and says what it did not cover", async (flags, gap) => {
  const { status, stdout } = await cli([mostlyUnread(), "-f", "fp16", "--check", ...flags]);
  expect(status).toBe(0);
  expect(flat(stdout)).toContain(`Gate passed. It covered 1 tensor (weights) in FP16, and ${gap}.`);
});

test("a saved report's unread data fails a later gate, and an older report's entry without a code does not", async () => {
  const saved = await scan(mostlyUnread());
  const statusOf = async (report) =>
    (await cli(["report", fileWith("r.json", JSON.stringify(report)), "--check"])).status;
  const older = { ...saved, skipped: saved.skipped.map(({ file, name, reason }) => ({ file, name, reason })) };
  expect([await statusOf(saved), await statusOf(older)]).toEqual([1, 0]);
});

test.each([
  [16376, true],
  [16380, false],
])("whether %s is 2 octaves below FP16's overflow is %s", async (value, passed) => {
  const config = fileWith("c.json", '{"limits": {"headroom": 2}}');
  for (const options of [{ minHeadroom: 2 }, { config }]) {
    const { gate } = await scanVectors({ x: [value] }, { formats: "fp16", ...options });
    expect(gate.violations.map(({ limit }) => limit)).toEqual(passed ? [] : ["headroom"]);
  }
});

async function baselineOf(vectors, options) {
  const baseline = `${folderWith()}/baseline.json`;
  await scanVectors(vectors, { ...options, output: baseline });
  return baseline;
}

test("a missing tensor is a warning, also with --quiet, and fails with --fail-on-missing unless it is filtered out", async () => {
  const baseline = await baselineOf({ a: [1], b: [1] });
  const words = [fileWith("x.safetensors", safetensors({ a: [1] })), "--baseline", baseline];
  expect(await cli([...words, "-q"])).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('lacks 1 tensor of the baseline: "b"'),
  });
  expect((await cli([...words, "--fail-on-missing", "--json"])).json.gate.violations).toMatchObject([
    { name: "b", limit: "missing" },
  ]);
  expect((await cli([...words, "--fail-on-missing", "--include", "a"])).status).toBe(0);
  expect(await refusal([words[0], "--fail-on-missing"])).toContain("needs --baseline");
});

test.each([
  [256, []],
  [257, ["baseline-range-grew"]],
])("a range that grew %s times gives the warnings %j", async (factor, codes) => {
  const report = await scanVectors(
    { a: [factor] },
    { formats: "fp32", baseline: await baselineOf({ a: [1] }, { formats: "fp32" }) },
  );
  expect([report.gate.passed, codesOf(report)]).toEqual([true, codes]);
});

test.each([
  [{ activations: [30], weight: [30], exp_avg: [30], grads: [1e-7], x: [1e-7] }],
  [{ grads: [1e-7], x: [1e-7], activations: [30], weight: [30], exp_avg: [30] }],
])("a loss scale leaves alone what is no gradient, in any order", async (vectors) => {
  const { tensors, total } = await scanVectors(vectors, { formats: "fp16", scale: 65536 });
  expect(tensors.map(({ name }) => name)).toEqual(Object.keys(vectors));
  expect(tensors.filter(({ scale }) => scale === 1).map(({ name }) => name)).toEqual([
    "activations",
    "weight",
    "exp_avg",
  ]);
  expect(total.casts.fp16).toMatchObject({ overflow: 0, subnormal: 0 });
});

test("what a scale takes for a gradient is named, and the advice suits it too", async () => {
  const vectors = { "fc.grad": [1e-7, 3e-7], table: [10, 3] };
  const report = await scanVectors(vectors, { formats: "fp16", scale: 2 ** 22 });
  // 10 × 2^12 is 40,960, and twice that is past 65,504.
  expect(report.advice.lossScale).toMatchObject({ log2Max: 12, maxSetBy: "table" });
  expect(report.warnings).toMatchObject([{ code: "unknown-role-scaled", message: expect.stringContaining('"table"') }]);
  const scale = 2 ** report.advice.recommended.log2LossScale;
  expect((await scanVectors(vectors, { formats: "fp16", scale, check: true })).gate.passed).toBe(true);

  const known = await scanVectors(vectors, { formats: "fp16", scale: 2 ** 22, role: "table=weights" });
  expect([known.advice.lossScale.maxSetBy, known.warnings]).toEqual(["fc.grad", []]);
});

test("the row of the scale that is offered agrees with the offer, beside a tensor of unknown role", async () => {
  const file = fileWith("mixed.json", '{"fc.grad": [1e-7, 3e-7], "table": [10, 3]}');
  const { stdout } = await cli([file, "-f", "fp16", "--scale", "2^22", "--check"]);
  const [, k] = /If these are gradients: --scale \d+ would pass: a loss scale of 2\^(\d+)/.exec(flat(stdout));
  expect(flat(stdout)).toContain(`FP16 at 2^${k} fits`);
});

test("without gradients a scale applies to everything, and a merge with gradients warns of that", async () => {
  const folder = folderWith();
  const { tensors } = await scanVectors({ weight: [30] }, { scale: 65536, output: `${folder}/a.json` });
  expect(tensors.map(({ scale, casts }) => [scale, casts.fp16.verdict])).toEqual([[undefined, "overflow"]]);
  await scanVectors({ grads: [1e-7] }, { scale: 65536, output: `${folder}/b.json` });
  expect(codesOf((await cli(["report", `${folder}/*.json`, "--json"])).json)).toEqual(["non-gradients-scaled"]);
});

test("a tensor whose scale differs from the baseline's is not compared", async () => {
  const baseline = await baselineOf({ weight: [1e-6], x: [1] }, { scale: 1024 });
  const report = await scanVectors({ weight: [1e-6], x: [1], grads: [1] }, { scale: 1024, baseline });
  expect([report.gate.passed, codesOf(report)]).toEqual([true, ["unknown-role-scaled", "baseline-scale-differs"]]);
});

test("2^16 as cmd.exe passes it on is warned of", async () => {
  expect((await cli(["fixtures/grads.npy", "--scale", "216", "-q"])).stderr).toMatch(
    /216 is no power of two.*write 65536/,
  );
});

const GRADIENTS = "fixtures/samples/char-gpt/weight-grads.npz";

test.each([
  [[GRADIENTS, "-f", "fp16", "--max-underflow", "1%"], /--scale \d+/],
  [["fixtures/grads.npy", "-f", "fp16", "--check", "--min-headroom", "20"], /--scale \d+/],
  [["fixtures/advice/moco.pt", "--check"], /-f \S+/],
  [["fixtures/samples/neural-field/checkpoint.pt", "-f", "fp16", "--check"], /--exclude \S+/],
])("the change that is offered for %j does pass", async (words, flag) => {
  const { status, json } = await cli([...words, "--json"]);
  expect(status).toBe(1);
  const change = flag.exec(json.gate.remedy)[0].replaceAll("'", "").split(" ");
  expect((await cli([...words, ...change])).status).toBe(0);
});

test("the recommended scale is one that passes the gate", async () => {
  const options = { formats: "fp16", maxUnderflow: "1%" };
  const { log2LossScale } = (await scan(GRADIENTS, options)).advice.recommended;
  expect((await scan(GRADIENTS, { ...options, scale: 2 ** log2LossScale })).gate.passed).toBe(true);
});

test("a cast that would pass is offered even if it was not selected", async () => {
  expect((await scanVectors({ weight: noise(99, 1e6) }, { formats: "fp16", check: true })).gate.remedy).toBe(
    "-f bf16 would pass.",
  );
});

test("every field that is new since schema version 1 was released is optional", () => {
  const { tensors, skipped } = readJson("docs/report.schema.json").properties;
  const frozen = readJson("fixtures/frozen/version-1/report.json");
  expect(tensors.items.required.toSorted()).toEqual(Object.keys(frozen.tensors[0]).sort());
  expect(skipped.items.required).toEqual(["file", "name", "reason"]);
});

test("no cast is offered that the same flags would spoil too", async () => {
  const options = { formats: "bf16", rounding: "toward-zero", maxL2Error: "0.25%" };
  const { gate } = await scanVectors({ weight: noise(500, 1) }, options);
  expect([gate.passed, gate.remedy]).toEqual([false, undefined]);
});

test("an overflow in a tensor that the baseline lacks is warned of", async () => {
  const baseline = await baselineOf({ a: [1], b: [1] });
  const { warnings } = await scanVectors({ a: [1], b: [1], c: [1e9] }, { baseline });
  expect(warnings.map(({ message }) => message)).toEqual([
    expect.stringContaining('an overflow in "c" is not compared'),
  ]);
});

test("a baseline with which nothing can be compared is refused", async () => {
  const baseline = await baselineOf({ weight: [1e-6] }, { scale: 1024 });
  const later = scanVectors({ weight: [1e9], grads: [1] }, { scale: 1024, baseline });
  await expect(later).rejects.toThrow("nothing can be compared");
});
