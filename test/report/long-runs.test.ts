/** The report of a long run is held to the one that retains every step. */
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { seededRandom } from "../../src/numerics/random.js";
import { folderWith } from "../support/files.js";
import { cli, refusal, scan } from "../support/product.js";
import { activation, resultOf, runWith, stepLine } from "../support/recordings.js";

const STEPS = 48;

/** Sizes wander, and a few steps have a fault: `rate` of the results. */
function stepsOf(seed, rate = 0.01, length = STEPS) {
  const random = seededRandom(seed);
  const spread = (size) => [0, 3, 8, 14].map((down) => [size * 2 ** (random() - down), Math.ceil(1000 * random())]);
  const made = (name, role, size, more) => {
    const fault = random() < rate ? Math.floor(random() * (seed % 2 ? 3 : 4)) : -1;
    if (fault === 2) return resultOf(name, role, [], { zeros: 4096, ...more });
    const factor = [2 ** 17, 2 ** -24][fault] ?? 1;
    return resultOf(name, role, spread(size * factor), { nan: Number(fault === 3), ...more });
  };
  return Array.from({ length }, (_, index) => {
    const skipped = random() < 5 * rate;
    const results = [
      ...Array.from({ length: 9 }, (_, layer) => made(`layers.${layer}/mm`, "activations", 2)),
      made("norm/mean", "activations", 2, { dtype: "float32" }),
      made("loss/sum", "activations", 2, { shape: [] }),
      made("head/mm.grad", "activation-gradients", 0.01, { inf: skipped ? 5 : 0 }),
      made("head.weight.grad", "gradients", 1),
      made("head.bias.grad", "gradients", 1),
      made("key.bias.grad", "gradients", 2 ** -(14 + 8 * random())),
    ];
    return stepLine(index + 1, results, { lossScale: 1024, skipped });
  });
}

/** How often each result breaks each limit, and where first. */
function faultsOf({ gate }) {
  const faults = {};
  for (const { name, cast, limit, step, repeats = 0 } of gate.violations) {
    faults[`${name} ${cast} ${limit}`] ??= { step, times: 0 };
    faults[`${name} ${cast} ${limit}`].times += 1 + repeats;
  }
  return faults;
}

const LIMITS = [
  { check: true },
  { check: true, scale: 4096, formats: "fp16,fp16:ftz" },
  { maxUnderflow: 0.01, maxOverflow: 0, formats: "bf16,fp8-e5m2" },
  { maxSubnormal: 0.7, minHeadroom: 13.05, formats: "fp16" },
  { maxL2Error: 0.0003, formats: "fp16" },
];

test.each(LIMITS)("it has the same violations, windows and findings under %j", async (limits) => {
  for (const seed of [1, 2, 3]) {
    const folder = runWith(stepsOf(seed), ...(seed === 3 ? [stepsOf(5)] : []));
    const [thin, all] = [await scan(folder, limits), await scan(folder, { ...limits, all: true })];
    expect(all.tensors).toHaveLength(15 * STEPS);
    expect(thin.tensors.length).toBeLessThan(all.tensors.length / 2);
    expect(thin.tensors.length + thin.runs[0].omitted.results).toBe(all.tensors.length);
    const retained = new Set(thin.tensors.map(({ step, name }) => `${step} ${name}`));
    expect(thin.tensors).toEqual(all.tensors.filter(({ step, name }) => retained.has(`${step} ${name}`)));
    expect([all.gate.passed, thin.warnings]).toEqual([false, []]);
    expect(faultsOf(thin)).toEqual(faultsOf(all));
    const advised = ({ advice }) => [advice.steps, advice.recommended?.cast, advice.findings];
    expect(advised(thin)).toEqual(advised(all));
  }
});

test("a saved one gives the whole run's verdict under other limits, and says that it cannot count", async () => {
  const [folder, saved] = [runWith(stepsOf(1)), folderWith()];
  const scanned = await scan(folder, { check: true, output: `${saved}/thin.json` });
  await scan(folder, { check: true, all: true, output: `${saved}/all.json` });
  const judged = async (name, flags) => (await cli(["report", `${saved}/${name}.json`, ...flags, "--json"])).json;
  expect(await judged("thin", ["--check"])).toEqual(scanned);
  for (const flags of [
    ["--max-underflow", "1%", "--max-subnormal", "70%", "--max-overflow", "30%"],
    ["--max-l2-error", "0.00025", "--min-headroom", "13.1"],
  ]) {
    const [thin, all] = [await judged("thin", flags), await judged("all", flags)];
    expect(Object.keys(faultsOf(thin)).sort()).toEqual(Object.keys(faultsOf(all)).sort());
    expect(thin.warnings).toMatchObject([{ code: "violations-not-counted" }]);
  }
  expect(await refusal(["report", `${saved}/thin.json`, "--role", "*/mm=gradients"])).toContain("other roles");
  expect(await refusal(["report", `${saved}/thin.json`, "--baseline", `${saved}/all.json`])).toContain("a baseline");
});

test("it is compared with a baseline at every step, and passes against its own report", async () => {
  const [folder, saved] = [runWith(stepsOf(1)), folderWith()];
  const baseline = `${saved}/r.json`;
  await scan(folder, { output: baseline });
  expect((await scan(folder, { baseline, all: true })).gate.violations).toEqual([]);
  const other = runWith(stepsOf(3, 0.03));
  for (const all of [false, true]) {
    await scan(folder, { output: baseline, all });
    const expected = faultsOf(await scan(other, { baseline, all: true }));
    expect(Object.keys(expected).length).toBeGreaterThan(3);
    expect(faultsOf(await scan(other, { baseline }))).toEqual(expected);
  }
});

test("32 steps are retained whole", async () => {
  const { tensors, runs } = await scan(runWith(stepsOf(1, 0, 32)));
  expect([tensors.length, runs[0].omitted]).toEqual([15 * 32, undefined]);
});

test("what it says counts every step, and its forward pass is whole", async () => {
  const steps = stepsOf(1, 0);
  const passed = await cli([runWith(steps), "-f", "fp16", "--check"]);
  const said = passed.stdout.replace(/\s+/g, " ");
  for (const text of [`${15 * STEPS} results at ${STEPS} steps`, `covered ${14 * STEPS} results`, "--all retains"])
    expect(said).toContain(text);
  expect(said.match(/the \d+(?= (results )?kept in float32)/g)).toContain(`the ${STEPS}`);
  expect(new Set(said.match(/the \d+(?= (results )?kept in float32)/g)).size).toBe(1);

  for (const step of steps.slice(20)) step.results[4] = activation("layers.4/mm", 1e6);
  const output = `${folderWith()}/r.html`;
  const { stdout } = await cli([runWith(steps), "-f", "fp16", "--check", "-o", output]);
  expect(stdout.replace(/\s+/g, " ")).toMatch(/28 violations in 1 result.* at step 21 .*28 like it over the steps/);
  expect(readFileSync(output, "utf8")).toContain("--all retains");
  const { tensors } = await scan(runWith(steps));
  expect(tensors.filter(({ step, name }) => step === 21 && name.startsWith("layers"))).toHaveLength(9);
});

test("every step keeps its updates' totals, and the first, the last and the worst keep each parameter's", async () => {
  const harm = (lost) => ({ lost, vanished: 0, nonFinite: 0 });
  const update = { optimizer: "SGD", dtype: "float32", stateDtype: null, count: 4, rate: 1, judgedRate: 1, eps: null };
  const lines = stepsOf(1, 0).flatMap((line) => {
    const figures = { ...update, size: 64, float16: harm(0), bfloat16: harm(30 - Math.abs(line.step - 20)) };
    const updates = ["a", "b"].map((name) => ({ name, ...figures }));
    return [line, { kind: "update", step: line.step, updates, unjudged: [], results: [], unread: [] }];
  });
  const [{ updates }] = (await scan(runWith(lines, lines))).runs;
  expect(updates).toHaveLength(STEPS);
  expect(updates.filter(({ parameters }) => parameters).map(({ step }) => step)).toEqual([1, 20, STEPS]);
  expect(updates[19]).toMatchObject({
    totals: [{ size: 256, bfloat16: { lost: 120 } }],
    parameters: [{ name: "a", size: 128 }, { name: "b" }],
  });
});
