import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { scan } from "../../support/product.js";
import { lacksTorch, runPython } from "../../support/python.js";

/** Each fault, and the result that overflows first if any does. */
const PLANTED = {
  healthy: undefined,
  "residual-overflows": "layers.1/add#2",
  "scores-overflow": "layers.1.self_attn/bmm",
  "mlp-overflows": "layers.1.mlp.down_proj/addmm",
  "large-residual": undefined,
  "large-residual-narrow-norm": "layers.1.post_attention_layernorm/pow",
};
/** `.half()` or `.bfloat16()`, and autocast. */
const WAYS = ["whole", "autocast"];
const inBothWays = (names) => names.flatMap((name) => WAYS.map((way) => [name, way]));

describe.skipIf(lacksTorch)("a BF16 recording, against really running FP16 (needs PyTorch)", () => {
  let folder: string;
  let real: { outcomes: Record<string, string>; scales: Record<string, Record<string, number>> };
  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), "precision-scan-test-"));
    real = JSON.parse((await runPython("test/commands/record/real_runs.py", folder)).stdout);
    return () => rmSync(folder, { recursive: true });
  }, 600_000);
  const checked = (name) => scan(join(folder, name), { formats: "fp16", check: true });

  test("the planted faults break FP16 in six cases of twelve, one of them silently", () => {
    const broken = Object.values(real.outcomes).filter((outcome) => outcome !== "fine");
    expect(broken.sort()).toEqual([...Array(5).fill("not finite"), "wrong"]);
  });

  test.each(inBothWays(Object.keys(PLANTED)))("%s, %s", async (fault, way) => {
    const works = real.outcomes[`${fault}-${way}`] === "fine";
    const { gate } = await checked(`${fault}-${way}`);
    expect(gate.passed).toBe(works);
    expect(gate.violations[0]?.name).toBe(works ? undefined : PLANTED[fault]);
  });

  test("the cube in a written-out GELU overflows, does no harm, and passes", async () => {
    const { gate, tensors } = await checked("gelu");
    expect(real.outcomes.gelu).toBe("fine");
    expect(tensors.find(({ name }) => name.endsWith("/pow")).casts.fp16.verdict).toBe("overflow");
    expect(gate.passed).toBe(true);
  });

  test.each(inBothWays(["llama", "bert"]))("healthy training of %s is in range, %s", async (model, way) => {
    const { gate, advice } = await checked(`${model}-${way}`);
    // AdamW on FP16 weights divides by zero.
    expect(gate.violations.map(({ limit }) => limit)).toEqual(way === "whole" ? ["optimizerState"] : []);
    expect(advice.steps.map(({ step }) => step)).toEqual([1, 2, 4, 8, 16, 32]);
    for (const { step, log2Max } of advice.steps) {
      expect(Math.abs(log2Max - real.scales[`${model}-${way}`][step]), `step ${step}`).toBeLessThanOrEqual(1);
    }
  });
});
