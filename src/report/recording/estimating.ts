/** Makes a step's pooled results into tensors, with the figures of each cast. */

import { histogramOf, statsOf } from "../../measure/stats.js";
import type { Job, Tally } from "../../measure/tally.js";
import { isBias } from "../../model/parameters.js";
import { InputError } from "../../support/errors.js";
import { isSixteenBit } from "../../tensor/dtypes.js";
import type { Judging } from "../assemble.js";
import { assessLossScale } from "../assessment.js";
import { estimatedStats } from "../estimates.js";
import { type Scaled, widthOf } from "../loss-scale.js";
import { isGradient, roleOf } from "../roles.js";
import type { Tensor } from "../schema.js";
import type { Pooled } from "./pooling.js";
import type { Rank } from "./ranks.js";

/**
 * A tensor whose histogram is still in its tally. Most of a long run's never reach the report, and to write the keys of
 * a histogram takes longer than to judge it.
 */
export interface Draft extends Tensor {
  step: number;
  /** In its step's order of execution. */
  place: number;
  tally: Tally;
}

/** What a scan's settings say of a recording. */
export interface RunSettings {
  job: Job;
  judging: Judging;
  /** Whether the job's scale was asked for. Otherwise each step's gradients get the one that FP16 would want there. */
  hasScale: boolean;
  /** Whether a long run's report is to retain every step. */
  retainsAll: boolean;
  threads: number | undefined;
}

export interface Estimating extends RunSettings {
  /** Where any recording has gradients, the job's scale is for those alone. */
  hasGradients: boolean;
}

const NO_HISTOGRAM = {};

export function checkEstimable(casts: Job["casts"]): void {
  const scaled = casts.find(({ scaling }) => scaling);
  if (!scaled) return;
  throw new InputError(
    `${scaled.id} is a scaled cast, which depends on the values in each block, and a recording keeps only a histogram.\n` +
      "Save the tensors themselves to scan them with it.",
  );
}

/** Every field is there, so that all drafts have one shape, which V8 reads fastest. */
export function draftOf(
  pooled: Pooled,
  step: number,
  place: number,
  ranks: readonly Rank[],
  { roles }: Judging,
): Draft {
  const { name, dtype, shape, site, masked, tally, stepSkipped, scaleUnknown } = pooled;
  const { file, header } = ranks[pooled.worstOrigin];
  const keptWide = (dtype === "float32" || dtype === "float64") && isSixteenBit(ranks[pooled.origin].products);
  const { count, nonzero, zeros, nan, inf, minAbs, maxAbs, rms, casts } = statsOf(tally, [], NO_HISTOGRAM);
  return {
    file,
    name,
    dtype,
    shape,
    role: roleOf(pooled, roles),
    step,
    estimated: true,
    count,
    nonzero,
    zeros,
    nan,
    inf,
    minAbs,
    maxAbs,
    rms,
    histogram: NO_HISTOGRAM,
    casts,
    keptWide: keptWide || undefined,
    stepSkipped: stepSkipped || undefined,
    saturates: (pooled.saturates && !keptWide) || undefined,
    masked: masked || undefined,
    site: site || undefined,
    scale: undefined,
    scaleUnknown: scaleUnknown || undefined,
    negligible: undefined,
    rank: ranks.length > 1 ? header.rank : undefined,
    place,
    tally,
  };
}

function log2ScaleOf({ window, hasGradients }: Scaled): number {
  if (!window || !hasGradients) return 0;
  // A scaler never stays at a scale that overflows, so where nothing suits a step it sits at the top.
  return widthOf(window) < 0 ? window.log2Max : window.log2Recommended;
}

/** A step nearly always has the results of the one before it, and then they need not be sorted again. */
function sortedAs({ listed, sorted }: Scaled, drafts: Draft[]): Draft[] | undefined {
  const isAlike = ({ name, file }: Tensor, place: number): boolean =>
    name === listed[place].name && file === listed[place].file;
  if (listed.length !== drafts.length || !drafts.every(isAlike)) return undefined;
  return (sorted as Draft[]).map(({ place }) => drafts[place]);
}

/** Fills in each draft's scale and casts. In a long run, what is only noise is told within each step. */
export function estimateStep(drafts: Draft[], estimating: Estimating, isLong: boolean, before?: Scaled): Scaled {
  const { job, judging, hasScale, hasGradients } = estimating;
  const { casts, scale } = job;
  const sorted = before && sortedAs(before, drafts);
  const scaled = assessLossScale({ listed: drafts, sorted, skipped: [], casts, scale, budget: 1 }, judging.gate);
  const chosen = hasScale ? undefined : 2 ** log2ScaleOf(scaled);
  for (const draft of drafts) {
    const takesScale = isGradient(draft) ? !draft.scaleUnknown : !hasGradients;
    if (isGradient(draft) && takesScale) draft.scale = chosen;
    else if (!takesScale && scale !== 1) draft.scale = 1;
    for (const cast of casts) draft.casts[cast.id] = estimatedStats(draft, cast, draft.scale ?? scale);
    if (isLong && isGradient(draft)) draft.negligible = scaled.negligible.has(draft);
  }
  return scaled;
}

export function tensorOf({ tally, place: _, ...draft }: Draft): Tensor {
  const negligible = draft.negligible !== undefined && isBias(draft.name) ? draft.negligible : undefined;
  const fields = Object.entries({ ...draft, histogram: histogramOf(tally), negligible });
  return Object.fromEntries(fields.filter(([, value]) => value !== undefined)) as Tensor;
}
