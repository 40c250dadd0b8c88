/** What a trial did not measure never counts in a recipe's favour. */
import { describe, expect, test } from "vitest";
import { fileWith, folderWith } from "../../support/files.js";
import { cli, refusal } from "../../support/product.js";
import { changed, folderOf, judged, linesOf, trialPath } from "../../support/trials.js";

const EVALUATION = trialPath("evaluation-overflows");

async function limitsOf(...words) {
  return (await judged(...words)).report.gate.violations.map(({ cast, limit }) => `${cast} ${limit}`);
}

async function saved(...words) {
  const path = `${folderWith()}/saved.json`;
  await cli([...words, "-o", path]);
  return path;
}

function replayedOnlyIn(name, prefix) {
  return changed(name, (call) => {
    call.recipes = call.recipes.filter(({ id }) => id.startsWith(prefix));
  });
}

/** A training trial whose step harms nothing in FP16, after `change` has had each of its lines. */
function training(change) {
  const lines = linesOf("fine-tuning");
  for (const update of lines.flatMap(({ updates = [] }) => updates))
    update.float16 = { lost: 0, vanished: 0, nonFinite: 0 };
  lines.forEach(change);
  return folderOf(lines);
}

describe("an overflow", () => {
  const source = (amax) => ({
    kind: "operation",
    name: "mul",
    site: null,
    error: 0.05,
    values: { mean: 0, std: 1, amax },
  });
  test.each([
    ["beside a wrong result, as from rsqrt(Inf)", 1, null, 1],
    ["that is to blame for a small error", 0.05, [source(4e6)], 1],
    ["beside a small error from values in range", 0.05, [source(100)], 0],
  ])("%s", async (_, error, blame, status) => {
    const folder = changed("upcast", (_, { "fp16:whole": recipe }) => {
      recipe.outputs[0].error = error;
      recipe.blame = blame;
    });
    expect((await judged(folder, "-f", "fp16", "--max-overflow", "0")).status).toBe(status);
  });

  test("in a step is excused only as far as the replayed calls went", async () => {
    const reaching = (largest) => changed("upcast", (call) => Object.assign(call, { largest }));
    const { tensors } = (await judged(trialPath("upcast"))).report;
    const recorded = Math.max(...tensors.map(({ maxAbs }) => maxAbs));
    const flags = ["-f", "fp16:autocast", "--check"];
    expect(await limitsOf(reaching(recorded), ...flags)).toEqual([]);
    expect(await limitsOf(reaching(recorded / 2), ...flags)).toEqual([]);
    expect(await limitsOf(reaching(100), ...flags)).toEqual(["fp16:autocast overflow"]);
    expect((await judged(reaching(100), "-f", "fp16")).report.trial.recommended).toBeNull();
  });

  test("in what only an evaluation computes, such as a metric, counts against no recipe", async () => {
    const lines = linesOf("evaluation-overflows");
    for (const { kind, results } of lines)
      for (const result of kind === "evaluation" ? results : []) result.name = "evaluation:MeanSquaredError/sum";
    expect(await limitsOf(folderOf(lines), "-f", "fp16:autocast", "--check")).toEqual([]);
  });

  test("in an evaluation is not excused by the steps' replays, nor by leaving the steps out", async () => {
    expect(await limitsOf(EVALUATION, "-f", "fp16:autocast", "--max-overflow", "0")).toEqual(["fp16 overflow"]);
    const flags = ["-f", "fp16:autocast", "--check", "--include", "evaluation:*"];
    expect(await limitsOf(EVALUATION, ...flags)).toEqual(["fp16:autocast overflow"]);
  });

  test("in an evaluation fails a baseline that lacks it", async () => {
    const against = async (path) => limitsOf(EVALUATION, "-f", "fp16:autocast,tf32", "--baseline", await saved(path));
    expect(await against(trialPath("fine-tuning"))).toEqual(["fp16:autocast baseline"]);
    expect(await against(EVALUATION)).toEqual([]);
  });
});

test("every run must have replayed every selected recipe", async () => {
  const runs = [replayedOnlyIn("loudness", "bf16"), trialPath("tagger")];
  const reports = await Promise.all(runs.map((run) => saved(run)));
  expect(await refusal([...runs, "-f", "fp16", "--check"])).toContain("none in fp16:autocast, fp16:whole");
  expect(await refusal(["report", ...reports])).toContain("has replays in bf16:autocast, bf16:whole");
  expect((await cli(["report", ...reports, "-f", "bf16"])).status).toBe(0);
});

test("fp16 asks for both of its recipes, and a saved report opens with the one that it has", async () => {
  const folder = replayedOnlyIn("tides", "fp16:autocast");
  expect(await refusal([folder, "-f", "fp16", "--check"])).toContain("in fp16:autocast, and none in fp16:whole");
  expect((await cli(["report", await saved(folder, "-f", "fp16:autocast"), "--check"])).status).toBe(0);
});

test("a limit on ranges needs some, unless it only stands beside the gate of a call tried from Python", async () => {
  const limit = ["-f", "fp16", "--max-overflow", "0"];
  const filtered = [trialPath("upcast"), "--include", "nothing", "--check"];
  for (const words of [filtered, [trialPath("gpt2")]])
    expect(await refusal([...words, ...limit])).toContain("a limit on ranges has nothing to judge");
  expect((await cli([trialPath("gpt2"), ...limit, "--check"])).status).toBe(0);
});

test("a given limit holds for integers where a call returns nothing else", async () => {
  const returning = (...floats) =>
    changed("upcast", (_, { tf32 }) => {
      tf32.outputs = [{ name: "ids", kind: "integer", error: 0.2 }, ...floats];
    });
  const flags = ["-f", "tf32", "--max-output-error", "1%"];
  expect((await judged(returning(), ...flags)).report.gate.violations).toMatchObject([{ allowed: 0.01, found: 0.2 }]);
  expect(await limitsOf(returning({ name: "scores", kind: "float", error: 0.001 }), ...flags)).toEqual([]);
});

test("an error is not taken for unavoidable where no fix was sought for it", async () => {
  const folder = changed("tides", ({ recipes }) => {
    for (const recipe of recipes) Object.assign(recipe, { fix: null, limitGiven: true });
  });
  expect(await refusal([folder, "-f", "fp16:whole", "--check"])).toContain("run trial again");
  expect(await limitsOf(folder, "-f", "fp16:whole", "--check", "--max-output-error", "5%")).toEqual([]);
  expect(await limitsOf(folder, "-f", "fp16:autocast", "--check")).toEqual([]);
});

describe("in training", () => {
  // Dividing by this scale leaves gradients that FP16 holds only with one.
  const small = () => training((line) => line.kind === "step" && Object.assign(line, { lossScale: 2 ** 16 }));

  test.each([
    ["fp16:autocast", [], []],
    ["fp16:autocast", ["--scale", "1"], ["fp16:autocast lossScale"]],
    ["fp16:whole", [], ["fp16:whole lossScale"]],
    ["fp16:whole", ["--scale", "2^20"], []],
  ])("small gradients in %s with %j", async (recipe, flags, limits) => {
    expect(await limitsOf(small(), "-f", recipe, "--check", ...flags)).toEqual(limits);
  });

  test("a report at a scale of our choosing is not gated under a config that sets one", async () => {
    const config = fileWith("config.json", '{ "scale": 1, "limits": { "outputError": "5%" } }');
    expect(await refusal(["report", await saved(small()), "--config", config])).toContain("asks for scale 1");
  });

  test("FP16 does not pass on steps that were all skipped, and BF16 needs none", async () => {
    const folder = training((line) => line.kind === "step" && Object.assign(line, { skipped: true }));
    const { gate } = (await judged(folder, "-f", "fp16:autocast", "--check")).report;
    expect(gate).toMatchObject({ violations: [{ limit: "unread" }], remedy: expect.stringContaining("later steps") });
    expect(await limitsOf(folder, "-f", "bf16:autocast", "--check")).toEqual([]);
    expect((await judged(folder, "-f", "fp16")).report.trial.recommended).toBeNull();
  });

  test.each([
    [0.01, 0.9, ["fp16:whole baseline"]],
    [0.04, 0.06, []],
  ])("a second moment that vanishes for %f of the baseline's step, and now for %f", async (before, now, limits) => {
    const vanishing = (share) =>
      training(({ updates = [] }) => {
        for (const update of updates) update.float16.vanished = share * update.size;
      });
    const baseline = await saved(vanishing(before));
    expect(await limitsOf(vanishing(now), "-f", "fp16:whole", "--baseline", baseline)).toEqual(limits);
  });
});
