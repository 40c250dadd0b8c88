/** The advice: a pure function of the measurements. */

import { sumOf } from "../../support/collections.js";
import { storedBits } from "../coverage.js";
import type { Advice, Tensor } from "../schema.js";
import type { Situation, Step } from "../situation.js";
import { planFor, recommend } from "./choice.js";
import { findingsOf } from "./findings.js";

export const DEFAULT_BUDGET = 0.005;

function lossScaleOf({ window }: Situation): Advice["lossScale"] {
  if (!window || window.log2Min > window.log2Max) return null;
  const { log2Min, log2Max, log2Recommended } = window;
  return { log2Min, log2Max, log2Recommended, minSetBy: window.minSetBy.name, maxSetBy: window.maxSetBy.name };
}

function summaryOfStep({ step, tensors, window }: Step): NonNullable<Advice["steps"]>[number] {
  const narrowed = tensors.filter(({ keptWide, saturates }) => !keptWide && !saturates);
  return {
    step,
    log2Min: window?.log2Min ?? null,
    log2Max: window?.log2Max ?? null,
    maxAbs: narrowed.reduce((amax, { maxAbs }) => Math.max(amax, maxAbs), 0),
    nonFinite: sumOf(tensors, ({ nan }) => nan) + sumOf(narrowed, ({ inf }) => inf),
  };
}

/** The plan follows the order of `tensors`. */
export function advise(tensors: readonly Tensor[], situation: Situation): Advice {
  return {
    budget: situation.budget,
    recommended: recommend(situation),
    ...(situation.storedAs.length > 0 && { storedAs: situation.storedAs }),
    lossScale: lossScaleOf(situation),
    ...(situation.steps.length > 0 && { steps: situation.steps.map(summaryOfStep) }),
    plan: tensors.map((tensor) => {
      const bits = storedBits(tensor);
      const noWider = situation.casts.filter(({ bitsPerValue }) => bitsPerValue <= bits);
      return planFor(tensor, noWider, situation);
    }),
    findings: findingsOf(situation),
  };
}
