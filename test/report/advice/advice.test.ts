import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { FINDING_CODES } from "../../../src/report/findings/findings.js";
import { contentsOf, hasOutside, OUTSIDE, readJson } from "../../support/files.js";
import { cli, findingCodes, noise, scan, scanVectors } from "../../support/product.js";

const LARGEST_FINITE = { "char-gpt": 20, "neural-field": 25, "digits-cnn": 23 };

for (const [title, root, present] of [
  ["cut-down", "fixtures", true],
  ["whole", OUTSIDE, hasOutside],
]) {
  describe.skipIf(!present).each(Object.entries(LARGEST_FINITE))(
    `against what an H100 did with %s, from the ${title} samples`,
    (model, largest) => {
      const files = ["weight-grads", "activation-grads"].map((name) => `${root}/samples/${model}/${name}.npz`);
      const finiteRuns = readJson(`fixtures/samples/${model}/autocast.json`).fp16.filter(({ finite }) => finite);

      test("the window ends at the largest scale that stayed finite", async () => {
        expect(finiteRuns.at(-1).log2Scale).toBe(largest);
        expect((await scan(files)).advice.lossScale.log2Max).toBe(largest);
      });

      test.each([0, 1])(
        "either file alone recommends a scale with room to spare, and a real error near the best",
        async (index) => {
          const { cast, log2LossScale } = (await scan(files[index])).advice.recommended;
          expect(cast).toBe("fp16");
          expect(log2LossScale).toBeLessThanOrEqual(largest - 3);
          const best = Math.min(...finiteRuns.map(({ gradientError }) => gradientError));
          expect(finiteRuns.find(({ log2Scale }) => log2Scale === log2LossScale).gradientError).toBeLessThanOrEqual(
            1.1 * best,
          );
        },
      );

      test.each([0, 1])("the window starts where exact scans do, or 1 below", async (index) => {
        const { log2Min, log2Max } = (await scan(files[index])).advice.lossScale;
        const passes = async (k) =>
          (await scan(files[index], { formats: "fp16", scale: 2 ** k, check: true })).gate.passed;
        expect(await Promise.all([log2Min - 1, log2Min + 1, log2Max, log2Max + 1].map(passes))).toEqual([
          false,
          true,
          true,
          false,
        ]);
      });
    },
  );
}

describe("char-gpt's gradients, which an H100 held in FP16 at 2^16 and up to 2^20", () => {
  const [weights, activations] = ["weight", "activation"].map((kind) => `fixtures/samples/char-gpt/${kind}-grads.npz`);
  const textOf = async (...words) => (await cli(words, { terminal: { columns: 80 } })).stdout;

  test("are not told to leave a scale that has room", async () => {
    expect(await textOf(weights, "-f", "fp16", "--scale", "65536", "--check")).not.toMatch(/Use FP16|at 2\^(?!16)/);
    expect(await textOf(weights, "--scale", "65536")).toContain("Use FP16 with this loss scale of 2^16");
  });

  test("are not told to keep a scale that fails the gate", async () => {
    const text = await textOf(weights, "--scale", "2", "--max-underflow", "0.001%");
    expect(text).toMatch(/Gate failed.*Use FP16 with a loss scale of/s);
  });

  test.each([20, 21])("are told to leave 2^%i, and the chart names that scale", async (log2Scale) => {
    const text = await textOf(weights, "-f", "fp16", "--scale", `${2 ** log2Scale}`);
    expect(Number(/Use FP16 with a loss scale of 2\^(\d+)/.exec(text)[1])).toBeLessThanOrEqual(18);
    expect(text).toMatch(new RegExp(`FP16 at 2\\^${log2Scale} +[·─]*━+!`));
  });

  test.each([[[]], [["-f", "fp16", "--scale", "65536", "--check"]]])(
    "get a caution in the answer until the activations' are there too, with %j",
    async (flags) => {
      const caution = "activation gradients may overflow sooner";
      expect((await textOf(weights, ...flags)).split("\n\n")[1]).toContain(caution);
      expect(await textOf(weights, activations, ...flags)).not.toContain(caution);
    },
  );
});

describe("a bias whose true gradient is zero", () => {
  const path = "fixtures/samples/zero-gradient-biases/weight-grads.npz";

  test("is named, and passes the gate", async () => {
    const { status, json } = await cli([
      path,
      "-f",
      "fp16",
      "--scale",
      "1024",
      "--check",
      "--max-underflow",
      "1%",
      "--json",
    ]);
    expect([status, json.total.casts.fp16.verdict]).toEqual([0, "degraded"]);
    expect(json.advice.findings.find(({ code }) => code === "negligible-gradient").message).toMatch(
      /"conv.bias" and "k_proj.bias"/,
    );
  });

  test("is no excuse for a weight's gradient that vanishes", async () => {
    const entries = Object.entries((await contentsOf(path)).tensors);
    const vectors = entries.map(([name, { values }]) => [
      name,
      name === "q_proj.weight" ? values.map((value) => value * 1e-9) : values,
    ]);
    const { gate } = await scanVectors(Object.fromEntries(vectors), {
      formats: "fp16",
      scale: 1024,
      check: true,
      role: "gradients",
    });
    expect(gate.violations.map(({ name }) => name)).toEqual(["q_proj.weight"]);
  });
});

test("files that are named as in the guide get their roles", async () => {
  const { tensors } = await scan(
    ["weight-grads", "activation-grads", "activations"].map((name) => `fixtures/training/${name}.pt`),
  );
  expect([...new Set(tensors.map(({ role }) => role))]).toEqual(["gradients", "activation-gradients", "activations"]);
});

test("--role with a glob wins over one without", async () => {
  const { tensors, warnings } = await scanVectors(
    { a: [1], b: [1] },
    { role: ["a=weights", "gradients", "c*=weights"] },
  );
  expect([tensors.map(({ role }) => role), warnings[0].code]).toEqual([["weights", "gradients"], "role-unmatched"]);
});

describe("the choice", () => {
  const choiceOf = async (vectors, options) => (await scanVectors(vectors, options)).advice.recommended;

  test("has the fewest bits, then the lowest error, then comes first in -f", async () => {
    expect(await choiceOf({ weight: noise(500, 1) }, { formats: "tf32,bf16,fp16" })).toEqual({
      cast: "fp16",
      log2LossScale: 0,
    });
    expect((await choiceOf({ weight: [1, 2] }, { formats: "tf32,bf16,fp16" })).cast).toBe("bf16");
  });

  test("keeps to the budget", async () => {
    const large = { weight: noise(500, 1e6) };
    expect([
      (await choiceOf(large)).cast,
      (await choiceOf(large, { budget: "0.1%" })).cast,
      await choiceOf(large, { budget: 1e-5 }),
    ]).toEqual(["bf16", "tf32", null]);
  });

  test("is withheld for NaN, but not for a mask of Inf", async () => {
    expect([await choiceOf({ x: [1, NaN] }), (await choiceOf({ x: [1, -Infinity] })).cast]).toEqual([null, "fp16"]);
  });

  test("uses a loss scale only for gradients, and only in a window of 2 octaves", async () => {
    expect((await choiceOf({ grad: noise(500, 1e-7) })).log2LossScale).toBeGreaterThan(20);
    const hinted = await scanVectors({ x: noise(500, 1e-7) });
    expect([hinted.advice.recommended.cast, hinted.advice.lossScale.maxSetBy]).toEqual(["bf16", "x"]);
    const outcomes = [];
    for (const size of [8, 16]) {
      const { advice } = await scanVectors({ "grad.small": noise(500, 1e-7), "grad.large": noise(500, size) });
      outcomes.push([advice.lossScale.log2Max - advice.lossScale.log2Min, advice.recommended.cast]);
    }
    expect(outcomes).toEqual([
      [2, "fp16"],
      [1, "bf16"],
    ]);
  });

  test("is no scale below 1 while 1 works", async () => {
    expect((await scanVectors({ grad: noise(500, 5000) })).advice.lossScale.log2Recommended).toBe(0);
  });

  test("is made for each tensor in the plan, which keeps optimizer state as stored", async () => {
    const { advice } = await scanVectors({
      "a.weight": noise(500, 1),
      "b.weight": noise(500, 1e6),
      exp_avg: noise(500, 1e-30),
    });
    expect([advice.recommended.cast, advice.plan.map(({ cast }) => cast)]).toEqual(["bf16", ["fp16", "bf16", null]]);
  });
});

const FINDINGS = {
  "non-finite-input": [{ x: [1, NaN] }],
  "no-loss-scale": [{ "grad.small": noise(500, 1e-12), "grad.large": noise(500, 100) }],
  "all-zero-gradient": [{ "grad.a": [0, 0], "grad.b": [1] }],
  "second-moment-underflow": [{ exp_avg_sq: [1, 1e-9] }],
  "thin-headroom": [{ x: [20000] }],
  "flush-matters": [{ x: noise(500, 1e-4) }],
  "scaled-cast-suggested": [{ x: noise(500, 1e-3) }, { formats: "fp8-e4m3" }],
  "keep-master-weights": [{ weight: [1], exp_avg: [1] }],
  "negligible-gradient": [{ "grad.weight": [1], "grad.other": [1], "grad.bias": [1e-9] }],
  "already-narrow": [{ x: Array.from({ length: 64 }, (_, index) => index / 8) }],
  "activation-gradients-not-examined": [{ grad: [1] }],
  "weight-gradients-not-examined": [{ activation_grad: [1] }],
  "activations-not-examined": [{ weight: [1] }],
  "only-saved-activations": [{ activations: [1] }],
  "inf-not-kept": [{ x: [1, -Infinity] }, { formats: "fp8-e4m3:per-tensor" }],
  "second-moment-already-zero": ["fixtures/advice/adam-fp16.pt"],
  "gradients-may-be-scaled": ["fixtures/advice/still-scaled.pt"],
  "constant-out-of-range": [{ "fc.weight": [1], "norm.eps": [1e-12] }, { formats: "fp16" }],
  "mask-value": ["fixtures/advice/mask-model.safetensors"],
  "vanishing-cluster": ["fixtures/advice/untrained-rows.safetensors"],
  "keep-constant-wide": ["fixtures/advice/constants-model.safetensors"],
  "lost-updates": ["fixtures/recordings/slow-adam-bf16"],
  "optimizer-state-vanishes": ["fixtures/recordings/adam-bf16"],
  "optimizer-not-judged": ["fixtures/recordings/own-optimizer-bf16"],
  "loss-scale-unknown": ["fixtures/recordings/own-scale-fp16"],
  "evaluation-in-part": ["fixtures/recordings/evaluation-fp32"],
  "scaler-skipped-step": ["fixtures/recordings/scaler-fp16"],
  "recorded-in-fp32": ["fixtures/recordings/large-residual-fp32"],
};

test.each(FINDING_CODES)("%s is found where it applies, and has its row in the docs", async (code) => {
  const [input, options] = FINDINGS[code];
  expect(findingCodes(await (typeof input === "string" ? scan : scanVectors)(input, options))).toContain(code);
  expect(readFileSync("docs/advice.md", "utf8")).toContain(`\n| \`${code}\` |`);
});

test("with no window, the finding names the two tensors that pull apart", async () => {
  const { advice } = await scanVectors(...FINDINGS["no-loss-scale"]);
  expect([advice.lossScale, advice.recommended.cast]).toEqual([null, "bf16"]);
  expect(advice.findings[0].message).toMatch(/"grad.small" needs .* "grad.large" overflows/);
});

test("ordinary values raise no finding", async () => {
  expect(findingCodes(await scanVectors({ x: noise(5000, 0.02), ones: Array(100).fill(1) }))).toEqual([]);
});
