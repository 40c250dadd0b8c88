/** Verdicts are listed in the order TF32, FP16 autocast, FP16 whole, BF16 autocast, BF16 whole. */
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { fileWith, folderWith, readJson } from "../../support/files.js";
import { cli, refusal } from "../../support/product.js";
import { byId, changed, folderOf, judged, linesOf, said, trialPath } from "../../support/trials.js";

const output = (error, kind = "float") => [{ name: "output", kind, error }];
const limitsOf = ({ gate }) => gate.violations.map(({ cast, limit }) => `${cast} ${limit}`);

/** One recipe's verdict, for a call with these errors. */
async function verdictFor({ outputs, fixed, weightShare = 0 }, ...flags) {
  const folder = changed("tides", (_, { "bf16:whole": recipe }) => {
    Object.assign(recipe, { outputs, fix: fixed ? { ...recipe.fix, outputs: fixed, weightShare } : null });
  });
  return (await judged(folder, ...flags)).recipes["bf16:whole"];
}

test.each([
  ["tagger", "holds holds holds degraded degraded", "fp16:whole"],
  ["tides", "holds holds degraded holds degraded", "fp16:whole"],
  ["loudness", "holds breaks breaks holds holds", "bf16:whole"],
  ["upcast", "holds holds holds holds holds", "fp16:whole"],
  ["fine-tuning", "holds holds breaks holds degraded", "bf16:autocast"],
])("%s: %s, so use %s", async (name, verdicts, recommended) => {
  const found = await judged(trialPath(name));
  expect([found.verdicts, found.trial.recommended, found.status]).toEqual([verdicts, recommended, 0]);
  expect(found.report.advice.recommended.cast).toBe(recommended.slice(0, 4));
});

test("the error, its source and the fix are those that were measured", async () => {
  const replayed = byId(linesOf("tagger").find(({ kind }) => kind === "replay").recipes)["bf16:whole"];
  const { recipes, trial } = await judged(trialPath("tagger"));
  expect(recipes["bf16:whole"]).toMatchObject({
    error: replayed.outputs[0].error,
    gradientError: null,
    lostUpdates: null,
    blame: [{ name: "head/addmm", site: expect.stringMatching(/trials\.py:\d+$/) }],
    fix: { modules: ["head"], inputs: [], lines: [], error: replayed.fix.outputs[0].error, code: replayed.fix.code },
  });
  expect(trial.modules).toMatchObject([{ name: "Tagger", calls: 1, recipes: trial.recipes }]);
  expect((await judged(trialPath("loudness"))).recipes["fp16:whole"].error).toBeNull();
});

test.each([
  ["at the limit", { outputs: output(0.1) }, "holds"],
  ["over it", { outputs: output(0.1001) }, "degraded"],
  ["avoidable", { outputs: output(0.02), fixed: output(0.004), weightShare: 0.049 }, "degraded"],
  ["cut under fivefold", { outputs: output(0.02), fixed: output(0.0041) }, "holds"],
  ["mended by 5% of the weights", { outputs: output(0.02), fixed: output(0), weightShare: 0.05 }, "holds"],
  ["of 1%, however avoidable", { outputs: output(0.01), fixed: output(0) }, "holds"],
  ["in logits, however avoidable", { outputs: output(0.09, "logits"), fixed: output(0, "logits") }, "holds"],
  ["in half of the integers", { outputs: output(0.5, "integer") }, "holds"],
  ["in more of them", { outputs: output(0.51, "shape") }, "degraded"],
  ["in integers, and avoidable", { outputs: output(0.2, "integer"), fixed: output(0, "integer") }, "degraded"],
  ["by the user's own measure", { outputs: output(0.2, "measure") }, "degraded"],
])("an error %s", async (_, call, verdict) => {
  expect((await verdictFor(call)).verdict).toBe(verdict);
});

test("an overflow that the code clamps counts at any error, and whatever its fix weighs", async () => {
  const folder = changed("tides", (_, { "fp16:whole": recipe }) => {
    recipe.blame[0].error = null;
    recipe.fix.weightShare = 0.12;
  });
  expect((await judged(folder)).recipes["fp16:whole"].faults).toMatchObject([{ code: "clamped-overflow" }]);
  expect(await said(folder)).toContain("the code clamps an overflow in");
});

test("integers that flip are shown, and are not the error", async () => {
  const outputs = [...output(0.003), { name: "ids", kind: "integer", error: 0.3 }];
  expect(await verdictFor({ outputs })).toMatchObject({ verdict: "holds", error: 0.003, integersDiffer: 0.3 });
});

test("--max-output-error is a gate, and takes the place of both rules", async () => {
  const loose = await judged(trialPath("tides"), "--max-output-error", "30%");
  expect([loose.verdicts, loose.status]).toEqual(["holds holds holds holds holds", 0]);
  const config = fileWith("config.json", '{ "formats": ["fp16:whole"], "limits": { "outputError": "1%" } }');
  const tight = await judged(trialPath("tagger"), "--config", config);
  expect(tight.status).toBe(1);
  expect(tight.report.gate.violations).toMatchObject([{ name: "Tagger", limit: "outputError", allowed: 0.01 }]);
});

test("a fix that fails on a later call is not offered", async () => {
  const [header, ...rest] = linesOf("tides");
  const later = structuredClone(rest.find(({ kind }) => kind === "replay"));
  byId(later.recipes)["bf16:whole"].fix.outputs = output(0.2);
  const folder = folderOf([header, ...rest.slice(0, -1), { ...later, step: 2 }, rest.at(-1)]);
  const { recipes, trial } = await judged(folder, "-f", "bf16:whole");
  expect([recipes["bf16:whole"].fix, trial.recommended]).toEqual([null, null]);
});

test("each of a pipeline's modules has its own verdicts, and the worst stands for all", async () => {
  const { trial, recipes } = await judged(trialPath("pipeline"));
  const wholes = trial.modules.map(({ name, recipes }) => `${name} ${byId(recipes)["bf16:whole"].verdict}`);
  expect(wholes).toEqual(["Tides degraded", "Tanh holds", "Chooser holds"]);
  expect(recipes["bf16:whole"].module).toBe("Tides");
});

describe("the gate", () => {
  test("judges the selected recipes as they are, without a fix", async () => {
    const failed = await judged(trialPath("tagger"), "-f", "bf16", "--check");
    expect(limitsOf(failed.report)).toEqual(["bf16:autocast outputError", "bf16:whole outputError"]);
    expect((await judged(trialPath("tagger"), "-f", "fp16,tf32", "--check")).status).toBe(0);
  });

  test("passes an overflow that the code avoids by upcasting, which the ranges alone would fail", async () => {
    const flags = ["-f", "fp16", "--check", "--max-overflow", "0"];
    const withoutReplays = folderOf(linesOf("upcast").filter(({ kind }) => kind !== "replay"));
    expect((await cli([withoutReplays, ...flags])).status).toBe(1);
    expect((await cli([trialPath("upcast"), ...flags])).status).toBe(0);
    expect(limitsOf((await judged(trialPath("loudness"), ...flags)).report)).toContain("fp16 overflow");
  });

  test("does not excuse an overflow in a format that was never replayed", async () => {
    const onlyBfloat = changed("loudness", (call) => {
      call.recipes = call.recipes.filter(({ id }) => id.startsWith("bf16"));
    });
    expect(limitsOf((await judged(onlyBfloat, "--max-overflow", "0")).report)).toContain("fp16 overflow");
  });

  test("fails an overflow in an evaluation that no replay met", async () => {
    const { report, trial } = await judged(trialPath("evaluation-overflows"), "-f", "fp16:autocast", "--check");
    expect([limitsOf(report), trial.recommended]).toEqual([["fp16:autocast overflow"], null]);
  });

  test.each([
    ["unread", "could not be replayed", 2],
    ["zero-head", "shows nothing", 0],
  ])("never passes %s", async (name, why, ifAllowed) => {
    const { report, trial } = await judged(trialPath(name), "--check");
    expect([limitsOf(report), trial.recommended]).toEqual([["null unread"], null]);
    expect(await said(trialPath(name))).toContain(why);
    expect((await cli([trialPath(name), "--check", "--allow-unread"])).status).toBe(ifAllowed);
  });
});

describe("in training", () => {
  test("a whole recipe answers for the optimizer's step, and autocast does not", async () => {
    const { report, recipes } = await judged(trialPath("fine-tuning"), "--check");
    expect(limitsOf(report)).toEqual(["fp16:whole optimizerState", "fp16:whole lostUpdates", "bf16:whole lostUpdates"]);
    // Weights of up to 0.18 count in steps of up to 2^-10 in BF16, and the rate is 1e-5.
    expect(recipes["bf16:whole"].lostUpdates).toBeGreaterThan(0.95);
    // Adam's epsilon of 1e-8 is zero in FP16, and a step that gives Inf has no share to lose.
    expect(recipes["fp16:whole"].lostUpdates).toBeNull();
    expect(recipes["bf16:autocast"]).toMatchObject({ lostUpdates: null, gradientError: expect.any(Number) });
  });

  test("the gradients' error is not gated", async () => {
    const folder = changed("fine-tuning", (_, recipes) =>
      Object.assign(recipes["bf16:autocast"], { gradientError: 0.9 }),
    );
    expect((await judged(folder, "-f", "bf16:autocast", "--check")).status).toBe(0);
  });

  test("a whole recipe neither passes nor is recommended while the step is unmeasured", async () => {
    const { report, trial } = await judged(trialPath("own-optimizer"), "-f", "bf16", "--check");
    expect([limitsOf(report), trial.recommended]).toEqual([["bf16:whole unread"], "bf16:autocast"]);
  });

  test.each([
    ["float32", 1e-2, "bf16:autocast"],
    ["bfloat16", 1e-2, "bf16:whole"],
    ["bfloat16", 0.99e-2, "bf16:autocast"],
    ["bfloat16", 1e-3, "bf16:whole"],
  ])("with %s weights, no lost update and a rate from 0.01 to %f, use %s", async (dtype, later, recommended) => {
    const lines = linesOf("fine-tuning");
    for (const { step, updates = [] } of lines) {
      const rate = step === 1 ? 1e-2 : later;
      const bfloat16 = { lost: 0, vanished: 0, nonFinite: 0 };
      for (const update of updates) Object.assign(update, { dtype, rate, judgedRate: rate, bfloat16 });
    }
    const { trial, verdicts } = await judged(folderOf(lines), "-f", "bf16");
    expect([verdicts, trial.recommended]).toEqual(["holds holds", recommended]);
  });

  test("FP16 needs a loss scale within its window", async () => {
    const at = (scale) => judged(trialPath("fine-tuning"), "-f", "fp16:autocast", "--check", "--scale", scale);
    expect((await at("2^10")).status).toBe(0);
    expect(limitsOf((await at("2^30")).report)).toEqual(["fp16:autocast lossScale"]);
  });
});

describe("a baseline", () => {
  async function against(before, now) {
    const withError = (error) => changed("upcast", (_, { tf32 }) => Object.assign(tf32, error));
    const baseline = join(folderWith(), "baseline.json");
    await cli([withError(before), "-o", baseline]);
    return limitsOf((await judged(withError(now), "--baseline", baseline)).report);
  }

  test.each([
    [0.006, 0.013, ["tf32 baseline"]],
    [0.007, 0.013, []],
    [0.001, 0.009, []],
    [0.2, 0.3, []],
  ])("of %f, with an error of %f", async (before, now, limits) => {
    expect(await against({ outputs: output(before) }, { outputs: output(now) })).toEqual(limits);
  });

  test("fails a recipe that has come to break", async () => {
    expect(await against({}, { outputs: [], broke: { cause: "nan", output: "output" } })).toEqual(["tf32 baseline"]);
  });

  test("must be a trial's", async () => {
    const baseline = join(folderWith(), "baseline.json");
    await cli(["fixtures/grads.npy", "-o", baseline]);
    expect(await refusal([trialPath("tides"), "--baseline", baseline])).toContain("is not of a trial");
  });
});

test.each([[[]], [["-f", "bf16:whole", "--check"]], [["--max-output-error", "1%"]]])(
  "a saved report is judged and shown as the recording is, with %j",
  async (flags) => {
    const saved = join(folderWith(), "saved.json");
    await cli([trialPath("pipeline"), "-o", saved]);
    expect(await cli(["report", saved, ...flags])).toEqual(await cli([trialPath("pipeline"), ...flags]));
  },
);

test.each([
  [["fixtures/grads.npy", "-f", "bf16:whole"], "only a trial has figures for"],
  [["fixtures/recordings/healthy-bf16", "--max-output-error", "1%"], "needs replays"],
  [[trialPath("tides"), "-f", "fp8"], "none in fp8"],
  [[trialPath("tides"), "-f", "e5m2"], "is no recipe"],
  [[trialPath("tides"), "-f", "bf16:hole"], "Did you mean bf16:whole?"],
  [[trialPath("tides"), "fixtures/grads.npy"], "Scan the trial by itself"],
])("%j is refused", async (words, why) => {
  expect(await refusal(words)).toContain(why);
});

test("the frozen trial and its report open whole", async () => {
  const frozen = readJson("fixtures/frozen/trial/report.json");
  const fromRecording = await judged("fixtures/frozen/trial/run");
  const { json } = await cli(["report", "fixtures/frozen/trial/report.json", "--json"]);
  for (const { runs, trial } of [fromRecording.report, json]) {
    expect(runs[0].replays).toMatchObject(frozen.runs[0].replays);
    expect(trial.recipes.at(-1).fix).toMatchObject(frozen.trial.recipes.at(-1).fix);
  }
});

test("a saved trial says that a rounding mode does not reach its replays", async () => {
  const codes = async (...flags) =>
    (await judged(trialPath("tides"), ...flags)).report.warnings.map(({ code }) => code);
  expect(await codes("--rounding", "toward-zero")).toContain("behaviour-not-replayed");
  expect(await codes()).not.toContain("behaviour-not-replayed");
});

test("its report, judged anew, says so once", async () => {
  const saved = `${folderWith()}/r.json`;
  await judged(trialPath("tides"), "--rounding", "toward-zero", "-o", saved);
  const { json } = await cli(["report", saved, "--json"]);
  expect(json.warnings.filter(({ code }) => code === "behaviour-not-replayed")).toHaveLength(1);
});
