import { describe, expect, test } from "vitest";
import { fileWith, folderWith, npy, safetensors } from "../../support/files.js";
import { cli, noise, refusal, scan, scanVectors } from "../../support/product.js";

/** One value in a thousand underflows FP16. */
const LEAKY = [1e-9, ...Array(999).fill(1)];
const broken = ({ gate }) => gate.violations.map(({ name, cast, limit }) => `${name} ${cast} ${limit}`);

test("with nothing asked there is no gate, and the exit code is 0 even for an overflow", async () => {
  expect(await cli([fileWith("x.json", "[1e9]"), "--json"])).toMatchObject({ status: 0, json: { gate: null } });
});

test("a failure gives exit code 1 and names tensor, format, limit and value", async () => {
  const { status, stdout } = await cli([
    fileWith("m.safetensors", safetensors({ "fc.weight": LEAKY })),
    "--max-underflow",
    "0.05%",
  ]);
  expect(status).toBe(1);
  expect(stdout).toContain("fc.weight in FP16: underflow is 0.1% (1 value), over the limit of 0.05%");
});

test("equalling a limit passes", async () => {
  expect((await scanVectors({ x: LEAKY }, { maxUnderflow: "0.1%" })).gate).toEqual({ passed: true, violations: [] });
});

test("a limit holds for each tensor, never for an average", async () => {
  const report = await scanVectors({ large: Array(1000).fill(1), small: [1e-5, 1] }, { maxSubnormal: "1%" });
  expect(report.gate.violations).toMatchObject([
    { name: "small", cast: "fp16", limit: "subnormal", allowed: 0.01, found: 0.5 },
  ]);
});

test("an overflow breaks an error limit, and a clamped one still counts as overflow", async () => {
  const report = await scanVectors(
    { x: [66000] },
    { formats: "fp16,fp16:saturate", maxL2Error: "50%", maxOverflow: 0 },
  );
  expect(broken(report)).toEqual(["x fp16 overflow", "x fp16 l2Error", "x fp16:saturate overflow"]);
});

test("NaN or Inf fails any gate, unless the config allows it", async () => {
  expect(broken(await scanVectors({ x: [1, Infinity] }, { maxUnderflow: "100%" }))).toEqual(["x null nonFinite"]);
  const config = fileWith("c.json", '{"check": true, "allowNonFinite": true}');
  expect((await scanVectors({ x: [1, NaN] }, { config })).gate.passed).toBe(true);
});

test("a bare 1 is refused as ambiguous, and so is a mistyped option", async () => {
  expect(await refusal(["fixtures/grads.npy", "--max-underflow", "1"])).toMatch(/ambiguous.*1%/s);
  await expect(scan("fixtures/grads.npy", { maxUnderlow: 0 })).rejects.toThrow("Did you mean maxUnderflow?");
});

describe("a config", () => {
  const configWith = (settings) => fileWith("c.json", JSON.stringify(settings));

  test("sets what flags do, and flags win", async () => {
    const config = configWith({ $schema: "x", formats: ["half"], scale: "2^1", limits: { underflow: 0, overflow: 0 } });
    expect(await scanVectors({ x: LEAKY }, { config })).toMatchObject({
      scale: 2,
      casts: [{ id: "fp16" }],
      gate: { passed: false },
    });
    expect(await scanVectors({ x: LEAKY }, { config, maxUnderflow: "1%", scale: 1 })).toMatchObject({
      scale: 1,
      gate: { passed: true },
    });
  });

  test("has overrides, of which later ones win, and warns of one that matches nothing", async () => {
    const override = (tensors, underflow) => ({ tensors, limits: { underflow } });
    const overrides = [
      override("embed.*", "20%"),
      override("embed.b", 0),
      override("typo", 0),
      { tensors: "tiny", check: false, limits: { underflow: "100%" } },
    ];
    const config = configWith({ check: true, limits: { underflow: 0 }, overrides });
    const report = await scanVectors({ "embed.a": LEAKY, "embed.b": LEAKY, head: LEAKY, tiny: [1e-9] }, { config });
    expect(broken(report)).toEqual(["embed.b fp16 underflow", "head fp16 underflow"]);
    expect(report.warnings).toMatchObject([{ code: "override-unmatched", message: expect.stringMatching(/"typo"/) }]);
  });

  test("has JSON's numbers, and a flag's spellings only in quotes", async () => {
    const bare = fileWith("c.json", '{\n  "budget": .01}');
    await expect(scanVectors({ x: [1] }, { config: bare })).rejects.toThrow("line 2, column 13");
    const config = fileWith("c.json", '{"scale": "0x1p4", "budget": ".01"}');
    expect(await scanVectors({ x: [1] }, { config })).toMatchObject({ scale: 16, advice: { budget: 0.01 } });
  });

  test("may have a byte-order mark, comments and trailing commas", async () => {
    const config = fileWith("c.json", '\ufeff{\r\n  // why\r\n  "check": true,\r\n}');
    expect((await scanVectors({ x: [1] }, { config })).gate.passed).toBe(true);
  });

  test.each([
    ['{"limts": {}}', /unknown key "limts". Did you mean limits\?/],
    [
      '{"overrides": [{"tensors": "x", "limits": {"underflw": 0}}]}',
      /in overrides\[0\].limits. Did you mean underflow\?/,
    ],
    ['{"maxUnderflow": 0}', /Did you mean limits.underflow\?/],
    ['{"limits": {"underflow": 5}}', /limits.underflow: .*ambiguous/],
    ['{"formats": ["fp17"]}', /formats: unknown format "fp17"/],
    ['{"check": "yes"}', /check: expected boolean/],
    ['{"check": true, "check": false}', /"check" twice/],
    ['{\n"check" true}', /line 2, column 9/],
  ])("%s is refused", async (text, message) => {
    expect(await refusal(["fixtures/grads.npy", "--config", fileWith("c.json", text)])).toMatch(message);
  });
});

describe("a baseline", () => {
  async function compared(before, now, options) {
    const baseline = `${folderWith()}/baseline.json`;
    await scanVectors(before, { formats: "fp16", output: baseline });
    return scanVectors(now, { baseline, ...options });
  }

  test("passes the ordinary change from one step to the next", async () => {
    const report = await compared(
      { a: noise(999, 1e-2, 1), b: noise(999, 1e-6, 1), c: [1] },
      { a: noise(999, 3e-2, 2), b: noise(999, 0.7e-6, 2), c: [1.1] },
    );
    expect(report.gate).toEqual({ passed: true, violations: [], newTensors: [], missingTensors: [] });
  });

  test.each([
    [
      "a verdict worsens",
      1e-2,
      1e-6,
      /^went from fits \(L2 error 2.\de-4\) in the baseline to degraded \(L2 error 1.\de-2\)$/,
    ],
    ["a tensor starts to overflow", 1e-6, 1e6, /from degraded .* to overflow/],
    ["a degraded tensor's error doubles", 1e-6, 3e-7, /more than doubled, from 1.\de-2 in the baseline to 5.\de-2/],
    ["a tensor becomes all zero", 1, 0, /all zero, from 999 non-zero values/],
  ])("fails when %s, and says from what to what", async (_, before, now, message) => {
    const { gate } = await compared({ x: noise(999, before) }, { x: noise(999, now) });
    expect(gate.violations).toMatchObject([{ name: "x", limit: "baseline", message: expect.stringMatching(message) }]);
  });

  test("lists new and missing tensors without failing", async () => {
    expect((await compared({ a: [1], b: [1] }, { a: [1], c: [1] })).gate).toMatchObject({
      passed: true,
      newTensors: [{ name: "c" }],
      missingTensors: [{ name: "b" }],
    });
  });

  test("matches two lone arrays, and a repeated name by its file", async () => {
    expect((await compared({ step1: [1] }, { step2: [1e9] })).gate.passed).toBe(false);
    const [fine, huge] = [npy(Float32Array.of(1)), npy(Float32Array.of(1e9))];
    const folder = folderWith({
      "a/x.npy": fine,
      "b/x.npy": huge,
      "old/p.json": '{"w": [1]}',
      "old/q.json": '{"w": [1e9]}',
      "new/p.json": '{"w": [1e9]}',
      "new/q.json": '{"w": [1e9]}',
    });
    const baseline = `${folder}/baseline.json`;
    await scan([`${folder}/[ab]/x.npy`, `${folder}/old`], { output: baseline });
    const { gate } = await scan([`${folder}/[ab]/x.npy`, `${folder}/new`], { baseline });
    expect(gate.violations.map(({ file }) => file)).toEqual([`${folder}/new/p.json`]);
  });

  test.each([
    [{ c: [1], d: [1] }, {}, /no tensor matches/],
    [{ a: [1] }, { formats: "bf16" }, /no cast in common/],
    [{ a: [1] }, { scale: 2 }, /scanned at scale 1/],
  ])("that cannot be compared is an input error", async (now, options, message) => {
    await expect(compared({ a: [1], b: [1] }, now, options)).rejects.toMatchObject({
      name: "InputError",
      message: expect.stringMatching(message),
    });
  });
});

test("a baseline that covers little of the scan is warned of", async () => {
  const baseline = `${folderWith()}/baseline.json`;
  await scanVectors({ a: [1], b: [1], c: [1] }, { formats: "fp16", output: baseline });
  const { warnings } = await scanVectors(
    { a: [1], "other.b": [1], "other.c": [1] },
    { formats: "fp16,mxfp8", baseline },
  );
  expect(warnings.map(({ message }) => message)).toEqual([
    expect.stringContaining("no figures for mxfp8, or for 2 of the 3 tensors"),
    expect.stringContaining("lacks 2 tensors of the baseline"),
  ]);
});

test("two single tensors with names of their own do not match as lone arrays do", async () => {
  const folder = folderWith({ "a.json": '{"alpha": [1]}', "b.json": '{"beta": [1]}' });
  await scan(`${folder}/a.json`, { output: `${folder}/baseline.json` });
  expect(await refusal([`${folder}/b.json`, "--baseline", `${folder}/baseline.json`])).toContain("no tensor matches");
});
