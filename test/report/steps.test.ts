import { describe, expect, test } from "vitest";
import { stepsOfPaths } from "../../src/model/steps.js";
import { folderWith, hasOutside, npy, OUTSIDE, readJson } from "../support/files.js";
import { cli, noise, scan } from "../support/product.js";

const flat = (text) => text.replace(/\s+/g, " ");

test.each([
  [
    ["step-10/g.npy", "step-9/g.npy"],
    [10, 9],
  ],
  [
    ["epoch=0-step=30.ckpt", "epoch=1-step=60.ckpt"],
    [30, 60],
  ],
  [
    ["checkpoint-500/step1.pt", "checkpoint-1000/step1.pt"],
    [500, 1000],
  ],
  [
    ["iter_0001/g.pt", "iter_0002/g.pt", "g.pt"],
    [1, 2],
  ],
  [["step-3/a.npy", "step-3/b.npy"], []],
  [["checkpoint-00001-of-00002.pt", "checkpoint-00002-of-00002.pt"], []],
  [["writer1/grads.npy", "writer2/grads.npy"], []],
  [["timestep5.npy", "timestep6.npy"], []],
  [["x_time_step5.npy", "x_timeStep6.npy", "time-step-7.npy"], []],
  [
    ["gradsStep5.npy", "run2step6.npy", "globalstep7.npy"],
    [5, 6, 7],
  ],
  [["rank-0.pt", "rank-1.pt"], []],
])("the steps of %j are %j", (paths, steps) => {
  expect([...stepsOfPaths(paths).steps.values()]).toEqual(steps);
});

/** The gradients shrink so much that no one scale suits the first step and the last. */
function run() {
  const sizes = { 2: 1, 10: 1e-5, 100: 1e-10 };
  return folderWith(
    Object.fromEntries(Object.entries(sizes).map(([step, size]) => [`step-${step}/grads.npy`, npy(noise(500, size))])),
  );
}

test("each step has its own window, in numeric order, and a dynamic scaler needs no more", async () => {
  const folder = run();
  const { tensors, advice } = await scan(folder);
  expect(tensors.map(({ step }) => step)).toEqual([2, 10, 100]);
  for (const { step, log2Min, log2Max } of advice.steps) {
    expect((await scan(`${folder}/step-${step}`)).advice.lossScale).toMatchObject({ log2Min, log2Max });
  }
  expect([advice.recommended.cast, advice.lossScale]).toEqual(["fp16", null]);
  expect(flat((await cli([folder])).stdout)).toMatch(
    /Use FP16 with a dynamic loss scale.*No fixed scale holds for all 3 steps: \S+ holds for 2\./,
  );
});

test("reports of the same file at different steps merge", async () => {
  const folder = folderWith();
  for (const step of [10, 9]) await scan("fixtures/grads.npy", { output: `${folder}/step-${step}.json` });
  const { json } = await cli(["report", `${folder}/*.json`, "--json"]);
  expect(json.advice.steps.map(({ step }) => step)).toEqual([9, 10]);
});

describe.skipIf(!hasOutside)("six steps of a 98M Llama", () => {
  const folder = `${OUTSIDE}/samples/llama-run`;

  test("each window ends at the largest scale that was finite on an H200, and FP16 is advised at each", async () => {
    const real = readJson(`${folder}/autocast.json`).map(({ step, fp16 }) => ({
      step,
      log2Max: fp16.findLast(({ finite }) => finite).log2Scale,
    }));
    const { advice } = (await cli(["report", `${folder}/step-*.json`, "--json"])).json;
    expect(advice).toMatchObject({ steps: real, recommended: { cast: "fp16" } });
    for (const { step } of real)
      expect((await cli(["report", `${folder}/step-${step}.json`, "--json"])).json.advice.recommended.cast).toBe(
        "fp16",
      );
  });
});

function gradientsIn(sizes) {
  return folderWith(
    Object.fromEntries(Object.entries(sizes).map(([name, size]) => [`${name}/grads.npy`, npy(noise(500, size))])),
  );
}

test("a step that the baseline lacks is held to its nearest, and one that the run lacks is not missing", async () => {
  const baseline = `${folderWith()}/baseline.json`;
  await scan(gradientsIn({ step1: 1, step2: 1, step3: 1 }), { formats: "fp16", output: baseline });
  const { gate } = await scan(gradientsIn({ step1: 1, step8: 1e-9 }), {
    formats: "fp16",
    baseline,
    failOnMissing: true,
  });
  expect(gate).toMatchObject({ violations: [{ step: 8, limit: "baseline" }], newTensors: [], missingTensors: [] });
});

test("gradients without a step must share one window with those that have one", async () => {
  const { advice } = await scan(gradientsIn({ step1: 1e-12, step2: 1e-12, final: 100 }));
  expect([advice.recommended.cast, advice.findings[0].code]).toEqual(["bf16", "no-loss-scale"]);
});
