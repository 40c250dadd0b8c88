/** What the optimizer's step loses where weights are 16-bit, from the figures that the recorder took of it. */

import type { Cast } from "../numerics/casts.js";
import { greatest, groupBy, sumOf } from "../support/collections.js";
import { figure, percent } from "../support/text.js";
import { isSixteenBit } from "../tensor/dtypes.js";
import type { Run, UpdateTotal } from "./recording/schema.js";
import type { Violation } from "./schema.js";

/** Some update is always near zero. From this share on, training is changed by what it loses. */
export const MOST_LOST_SHARE = 0.05;

const MEASURED_TYPES: Record<string, "float16" | "bfloat16" | undefined> = { fp16: "float16", bf16: "bfloat16" };

/** `lost` leaves weights unmoved, `nonFinite` turns them to Inf or NaN, and `vanished` has no second moment. */
export type UpdateHarm = "lost" | "nonFinite" | "vanished";

/** One harm to one optimizer's step, where it is worst. */
export interface UpdateLoss {
  readonly harm: UpdateHarm;
  readonly cast: Cast;
  readonly file: string;
  readonly step: number;
  /** Of the step by size or, for `nonFinite`, of the weights. */
  readonly share: number;
  /** The parameters of one kind that have most of the harm, with their optimizer's settings. */
  readonly most: UpdateTotal;
}

export function isMeasuredCast({ name, scaling }: Cast): boolean {
  return !scaling && name in MEASURED_TYPES;
}

/** Whether the run really had it, and not only would in another format. */
export function isInOwnType({ cast, most }: UpdateLoss): boolean {
  return MEASURED_TYPES[cast.name] === most.dtype;
}

/** FP32 weights, master weights among them, lose nothing. Nor does state that is kept wide beside 16-bit weights. */
function isNarrow({ dtype, stateDtype }: UpdateTotal, harm: UpdateHarm): boolean {
  return isSixteenBit(dtype) && (harm === "lost" || isSixteenBit(stateDtype ?? dtype));
}

/** Each optimizer's worst step for each harm. Only the parameters that `counts` can suffer it. */
export function updateLosses(run: Run, cast: Cast, counts = isNarrow): UpdateLoss[] {
  const type = MEASURED_TYPES[cast.name];
  if (!type || cast.scaling) return [];
  const [{ file }] = run.ranks;
  const losses: UpdateLoss[] = [];
  for (const harm of ["nonFinite", "vanished", "lost"] as const) {
    const harmOf = (total: UpdateTotal): number => total[type][harm];
    for (const { step, totals } of run.updates) {
      for (const all of groupBy(totals, ({ optimizer }) => optimizer).values()) {
        const own = all.filter((total) => counts(total, harm));
        if (own.length === 0) continue;
        const whole = sumOf(all, harm === "nonFinite" ? ({ count }) => count : ({ size }) => size);
        const share = whole > 0 ? sumOf(own, harmOf) / whole : 0;
        losses.push({ harm, cast, file, step, share, most: greatest(own, harmOf) });
      }
    }
  }
  const alike = groupBy(losses, ({ harm, most }) => `${harm}\0${most.optimizer}`);
  return [...alike.values()].map((steps) => greatest(steps, ({ share }) => share));
}

/** The largest share that any of the runs' steps has of a harm. Null if no step was measured. */
export function worstShare(runs: readonly Run[], cast: Cast, harm: UpdateHarm, counts = isNarrow): number | null {
  if (runs.every(({ updates }) => updates.length === 0)) return null;
  const losses = runs.flatMap((run) => updateLosses(run, cast, counts)).filter((loss) => loss.harm === harm);
  return Math.max(0, ...losses.map(({ share }) => share));
}

/** The losses that spoil training. Where a step gives Inf, that its second moment vanished is only the cause. */
export function faultsAmong(losses: readonly UpdateLoss[]): UpdateLoss[] {
  const faults = losses.filter(({ harm, share }) => (harm === "nonFinite" ? share > 0 : share >= MOST_LOST_SHARE));
  const breaks = ({ most }: UpdateLoss): boolean =>
    faults.some((fault) => fault.harm === "nonFinite" && fault.most.optimizer === most.optimizer);
  return faults.filter((fault) => fault.harm !== "vanished" || !breaks(fault));
}

export function updateFaultsOf(runs: readonly Run[], casts: readonly Cast[]): UpdateLoss[] {
  return runs.flatMap((run) => casts.flatMap((cast) => faultsAmong(updateLosses(run, cast))));
}

/** The optimizers of 16-bit weights whose step could not be measured. */
export function unjudgedOptimizers(runs: readonly Run[]): Run["unjudged"] {
  return runs.flatMap(({ unjudged }) => unjudged.filter(({ dtype }) => isSixteenBit(dtype)));
}

/** It continues "Adam's step". */
export function harmText({ harm, share, cast, most: { rate, judgedRate, eps } }: UpdateLoss): string {
  if (harm === "lost") {
    const warmUp = judgedRate > rate ? ", which its warm-up is heading for" : "";
    return `loses ${percent(share)} of its size to rounding, at a learning rate of ${figure(judgedRate)}${warmUp}`;
  }
  if (harm === "vanished") return `has a second moment of zero or Inf for ${percent(share)} of its size`;
  const losesEpsilon = eps !== null && eps <= cast.format.minSubnormal / 2;
  const cause = losesEpsilon ? `, since its second moment and its epsilon of ${figure(eps)} become zero` : "";
  return `turns ${percent(share)} of the weights to Inf or NaN${cause}`;
}

/** What a gate's violation and a trial's fault both say of it. */
export function breachOf(fault: UpdateLoss): Pick<Violation, "allowed" | "found" | "message" | "step"> {
  const { harm, share, step } = fault;
  return { allowed: harm === "nonFinite" ? 0 : MOST_LOST_SHARE, found: share, message: harmText(fault), step };
}
