/** Each weight's damage in each cast: Σ importance · (q − w)². */

import type { HeldTensor } from "../../inputs/open-tensors.js";
import { type PairSpan, type Running, runOnPairs } from "../../measure/pairs.js";
import { defineTask } from "../../measure/threads/task.js";
import { type WeightedErrors, weightedErrors } from "../../measure/weighted.js";
import type { Cast } from "../../numerics/casts.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { counted, listed, printable, quoted } from "../../support/text.js";
import type { Importance, Importances } from "./importance.js";

export interface Damage {
  /** For each cast. Infinity where it overflows. */
  byCast: number[];
  /** An all-zero gradient says that the data never reached the weight, and not that it does not matter. */
  isReached: boolean;
}

function weigh({ span, others, settings }: PairSpan<{ casts: Cast[]; squared: boolean }>): WeightedErrors {
  return weightedErrors(span, settings.casts, { tensors: others, squared: settings.squared });
}

export const WEIGH_ERRORS = defineTask("weighted-errors", weigh);

function refuseNonFinite(weight: HeldTensor, { tensors }: Importance, parts: WeightedErrors[], squared: boolean): void {
  const inWeight = sumOf(parts, ({ nonFiniteValues }) => nonFiniteValues);
  const inImportance = sumOf(parts, ({ invalidWeights }) => invalidWeights);
  if (inWeight > 0) {
    throw new InputError(
      `${quoted(weight.name)} in ${printable(weight.file)} has ${counted(inWeight, "NaN or Inf value")}, so it has no error to weigh.\n` +
        "Use an earlier checkpoint, or keep the tensor as stored with --exclude.",
    );
  }
  if (inImportance === 0) return;
  const files = listed(tensors.map(({ file }) => printable(file)));
  const place = `of ${quoted(weight.name)}, in ${files}, has`;
  throw new InputError(
    squared
      ? `the gradient ${place} ${counted(inImportance, "NaN or Inf value")}.\nThat step overflowed. Save the gradients of one in FP32 or BF16.`
      : `Adam's second moment ${place} ${counted(inImportance, "NaN, Inf or negative value")}.\nUse an earlier checkpoint, or pass --gradients.`,
  );
}

export async function measureDamage(
  { source, byWeight }: Importances,
  casts: Cast[],
  running: Running,
): Promise<Map<HeldTensor, Damage>> {
  const squared = source !== "adam";
  const weighted = [...byWeight];
  const bySpan = await runOnPairs(
    WEIGH_ERRORS,
    weighted.map(([{ values }, { tensors }]) => ({
      values,
      others: tensors.map((tensor) => tensor.values),
      settings: { casts, squared },
      casts,
    })),
    running,
  );
  return new Map(
    weighted.map(([weight, importance], index) => {
      const parts = bySpan[index];
      refuseNonFinite(weight, importance, parts, squared);
      const byCast = casts.map((_, at) => importance.factor * sumOf(parts, ({ errors }) => errors[at]));
      return [weight, { byCast, isReached: parts.some(({ weightSum }) => weightSum > 0) }];
    }),
  );
}
