/** The assessment, as a report's `advice` has it. */

import { RECIPES } from "../numerics/recipes.js";
import type { Assessment } from "./assessment.js";
import { chooseFor } from "./choice.js";
import { storedBits } from "./coverage.js";
import { findingsOf } from "./findings/findings.js";
import type { Advice, Tensor } from "./schema.js";
import { isNarrowed, nonFiniteIn } from "./selection.js";

export const DEFAULT_BUDGET = 0.005;

function lossScaleOf({ window }: Assessment): Advice["lossScale"] {
  if (!window || window.log2Min > window.log2Max) return null;
  const { log2Min, log2Max, log2Recommended } = window;
  return { log2Min, log2Max, log2Recommended, minSetBy: window.minSetBy.name, maxSetBy: window.maxSetBy.name };
}

function summariesOf({ steps, runs = [] }: Assessment): Advice["steps"] {
  const omitted = new Map<number, number>();
  for (const { step, omittedNonFinite = 0 } of runs.flatMap((run) => run.steps))
    omitted.set(step, (omitted.get(step) ?? 0) + omittedNonFinite);
  return steps.map(({ step, tensors, window }) => ({
    step,
    log2Min: window?.log2Min ?? null,
    log2Max: window?.log2Max ?? null,
    maxAbs: tensors.filter(isNarrowed).reduce((amax, { maxAbs }) => Math.max(amax, maxAbs), 0),
    nonFinite: nonFiniteIn(tensors) + (omitted.get(step) ?? 0),
  }));
}

function planEntry(tensor: Tensor, assessment: Assessment): Advice["plan"][number] {
  const stored = storedBits(tensor);
  const best = chooseFor(tensor, (_, bits) => bits <= stored, assessment);
  return { file: tensor.file, name: tensor.name, cast: best?.cast.id ?? null, log2LossScale: best?.log2LossScale ?? 0 };
}

/** A trial's replays outrank the ranges. */
function recommendedOf({ trial, ranked, scores }: Assessment): Advice["recommended"] {
  const format = trial?.recommended && RECIPES[trial.recommended].format;
  const best = trial ? scores.find(({ cast }) => cast.name === format) : ranked.at(0);
  return best ? { cast: best.cast.id, log2LossScale: best.log2LossScale } : null;
}

export function advise(assessment: Assessment): Advice {
  const { budget, storedAs, steps, listed } = assessment;
  return {
    budget,
    recommended: recommendedOf(assessment),
    ...(storedAs.length > 0 && { storedAs: [...storedAs] }),
    lossScale: lossScaleOf(assessment),
    ...(steps.length > 0 && { steps: summariesOf(assessment) }),
    plan: listed.map((tensor) => planEntry(tensor, assessment)),
    findings: findingsOf(assessment),
  };
}
