/** The advice: a pure function of the measurements. */
import { findDtype } from "../../tensor/dtypes.js";
import type { Advice, Report, Tensor } from "../schema.js";
import type { Situation } from "../situation.js";
import { planFor, recommend } from "./choice.js";
import { findingsOf } from "./findings.js";

export const DEFAULT_BUDGET = 0.005;

export function storedBits({ dtype }: Pick<Tensor, "dtype">): number {
  return 8 * (findDtype("name", dtype)?.bytes ?? 4);
}

function lossScaleOf({ window }: Situation): Advice["lossScale"] {
  if (!window || window.log2Min > window.log2Max) return null;
  const { log2Min, log2Max, log2Recommended } = window;
  return { log2Min, log2Max, log2Recommended, minSetBy: window.minSetBy.name, maxSetBy: window.maxSetBy.name };
}

/** The plan follows the order of `tensors`. */
export function advise(tensors: readonly Tensor[], situation: Situation): Advice {
  return {
    budget: situation.budget,
    recommended: recommend(situation),
    lossScale: lossScaleOf(situation),
    plan: tensors.map((tensor) =>
      planFor(
        tensor,
        situation.casts.filter(({ bitsPerValue }) => bitsPerValue <= storedBits(tensor)),
        situation,
      ),
    ),
    findings: findingsOf(situation),
  };
}

export function planBytes({ tensors, casts, advice }: Report): { stored: number; planned: number } {
  const bits = new Map(casts.map(({ id, bitsPerValue }) => [id, bitsPerValue]));
  let stored = 0;
  let planned = 0;
  tensors.forEach((tensor, index) => {
    stored += (tensor.count * storedBits(tensor)) / 8;
    planned += (tensor.count * (bits.get(advice.plan[index].cast ?? "") ?? storedBits(tensor))) / 8;
  });
  return { stored, planned };
}
