/** A run's steps, for a table. */
import type { Report } from "../../report/schema.js";
import { greatest } from "../../support/collections.js";

const MOST_STEPS = 12;

export type StepSummary = NonNullable<Report["advice"]["steps"]>[number];

/** An even sample, with the step that is hardest on a scaler and the first that is not finite. */
export function someSteps(steps: StepSummary[]): StepSummary[] {
  if (steps.length <= MOST_STEPS) return steps;
  const narrowest = greatest(steps, ({ log2Min, log2Max }) => (log2Min ?? -Infinity) - (log2Max ?? 0));
  const broken = steps.find(({ nonFinite }) => nonFinite > 0);
  const every = Math.ceil(steps.length / (MOST_STEPS - 3));
  return steps.filter((step, index) => index % every === 0 || [narrowest, broken, steps.at(-1)].includes(step));
}

export function stepWindowText({ log2Min, log2Max }: StepSummary): string {
  if (log2Min === null || log2Max === null) return "";
  return log2Min > log2Max ? "none" : `2^${log2Min} to 2^${log2Max}`;
}
