/** What the headline rests on: the deciding tensors, at the recommended scale. Every kind of report shows these rows. */

import { poolCasts } from "../../measure/pooling.js";
import { type CastStats, fits, isWorse, type Stats, VERDICTS, type Verdict } from "../../measure/stats.js";
import { type Cast, castLabel, errorLimit } from "../../numerics/casts.js";
import { FP32 } from "../../numerics/formats.js";
import type { Assessed } from "../../report/assemble.js";
import type { Assessment } from "../../report/assessment.js";
import { statsAtRecommended } from "../../report/choice.js";
import { bitsPerValueIn } from "../../report/coverage.js";
import { widthOf } from "../../report/loss-scale.js";
import { thinnedRuns } from "../../report/recording/census.js";
import type { Tensor } from "../../report/schema.js";
import {
  countsAsNonFinite,
  decidingFor,
  followsLossScale,
  hasOverflowed,
  isAtChosenScale,
} from "../../report/selection.js";
import { oncePer } from "../../support/collections.js";
import { counted, grouped, listed, percent, scaleText } from "../../support/text.js";

export interface FormatRow {
  /** Such as "FP16 at 2^19", or "FP16 unscaled" beside it. */
  label: string;
  cast: Cast;
  /** With the scales that the deciding tensors need. */
  bitsPerValue: number;
  /** Pooled over the deciding tensors. The verdict is that of the worst that counts. */
  stats: CastStats;
  nonzero: number;
  /** The largest L2 error of a tensor that counts. */
  worstError: number;
  /** Whether the figures come from histograms. */
  estimated: boolean;
  /** Set on the row of a cast as it was measured, when the advice is to use it at another scale. */
  superseded: boolean;
  /** The tensors that it does not hold, the worst first. None if it is superseded. */
  misfits: Tensor[];
  /** On a row at the recommended scale: the figures of the gradients there. */
  rescaled?: Map<Tensor, CastStats>;
}

/** In a run the first overflow is the cause of the rest, so those keep their order. */
function badness({ casts, nonzero, estimated }: Tensor, id: string): number {
  return casts[id].error?.l2 ?? 2 + (estimated ? 0 : casts[id].overflow / nonzero);
}

/** `total` is pooled over `tensors`. Those for which `counts` is false count only if they overflow. */
function rowOf(cast: Cast, tensors: readonly Tensor[], total: Stats, counts: (index: number) => boolean): FormatRow {
  const { id } = cast;
  const misfits: Tensor[] = [];
  let verdict: Verdict = "exact";
  let worstError = 0;
  let estimated = false;
  tensors.forEach((tensor, index) => {
    const stats = tensor.casts[id];
    if (tensor.estimated) estimated = true;
    if (!counts(index) && !hasOverflowed(tensor, stats)) return;
    if (isWorse(stats.verdict, verdict)) verdict = stats.verdict;
    worstError = Math.max(worstError, stats.error?.l2 ?? Infinity);
    if (!fits(stats.verdict)) misfits.push(tensor);
  });
  return {
    label: castLabel(id),
    cast,
    bitsPerValue: bitsPerValueIn(cast, tensors),
    stats: { ...total.casts[id], verdict },
    nonzero: total.nonzero,
    worstError,
    estimated,
    superseded: false,
    misfits: misfits.sort((left, right) => badness(right, id) - badness(left, id)),
  };
}

/** In the report's order. */
function inOrder(deciding: readonly Tensor[], { listed }: Assessment): readonly Tensor[] {
  if (deciding.length === listed.length) return listed;
  const among = new Set(deciding);
  return listed.filter((tensor) => among.has(tensor));
}

function rowsOfCast(cast: Cast, deciding: readonly Tensor[], total: Stats, assessment: Assessment): FormatRow[] {
  const { usableWindow: window, scale, overflowOnly, casts } = assessment;
  const counts = (index: number): boolean => !overflowOnly.has(deciding[index]);
  const measured = rowOf(cast, deciding, total, counts);
  // A power of two changes nothing in a format with float32's range.
  if (cast.format.exponentBits >= FP32.exponentBits) return [measured];
  const { label } = measured;
  const gradients = deciding.filter((tensor) => followsLossScale(tensor, assessment));
  if (gradients.length > 0 && gradients.every(isAtChosenScale)) return [{ ...measured, label: `${label}, scaled` }];
  if (window?.cast !== cast || assessment.scalerScale || assessment.keepsScale) return [measured];
  if (2 ** window.log2Recommended === scale && widthOf(window) >= 0) return [measured];
  const rescaled = new Map(gradients.map((tensor) => [tensor, statsAtRecommended(tensor, cast, assessment)]));
  const asAdvised = deciding.map((tensor) => {
    const stats = rescaled.get(tensor);
    return stats ? { ...tensor, casts: { [cast.id]: stats } } : tensor;
  });
  const advisedLabel = widthOf(window) < 0 ? `${label}, scaled` : `${label} at 2^${window.log2Recommended}`;
  const advised = {
    ...rowOf(cast, asAdvised, poolCasts(asAdvised, [cast]), counts),
    label: advisedLabel,
    estimated: true,
    rescaled,
  };
  const asGiven = { ...measured, label: `${label} ${scale === 1 ? "unscaled" : `at ${scaleText(scale)}`}` };
  // With one cast the headline is about the scale that was given.
  return casts.length === 1 ? [asGiven, advised] : [advised, { ...asGiven, superseded: true, misfits: [] }];
}

/** None for a run that broke, or where there is nothing but NaN and Inf. */
export function formatRows({ report, assessment }: Assessed): FormatRow[] {
  const { casts, isBrokenRun } = assessment;
  if (isBrokenRun) return [];
  const pooled = oncePer((some: readonly Tensor[]) => {
    const deciding = inOrder(some, assessment);
    return { deciding, total: deciding === report.tensors ? report.total : poolCasts(deciding, casts) };
  });
  return casts.flatMap((cast) => {
    const { deciding, total } = pooled(decidingFor(cast, assessment));
    return total.nonzero + total.zeros === 0 ? [] : rowsOfCast(cast, deciding, total, assessment);
  });
}

/** What a list of every tensor says in place of a verdict that would mislead. From least to most alarming. */
export const STATUSES = ["kept wide", "skipped", "harmless", "noise", ...VERDICTS, "holds Inf", "holds NaN"] as const;

export function statusOf(tensor: Tensor, verdict: Verdict, { overflowOnly }: Assessment): (typeof STATUSES)[number] {
  const { saturates, keptWide, stepSkipped, nan } = tensor;
  if (countsAsNonFinite(tensor)) return nan > 0 ? "holds NaN" : "holds Inf";
  if (saturates) return "harmless";
  if (keptWide) return "kept wide";
  if (stepSkipped) return "skipped";
  return verdict === "degraded" && overflowOnly.has(tensor) ? "noise" : verdict;
}

function optimizerNote({ tensors, casts, roles }: Assessment): string[] {
  if (!roles.has("optimizer-state")) return [];
  const state = tensors.filter(({ role }) => role === "optimizer-state");
  if (state.length === 0 || state.length === tensors.length) return [];
  const harms = casts.flatMap(({ id }) => {
    const misfits = state.filter((tensor) => !fits(tensor.casts[id].verdict)).length;
    return misfits > 0 ? `${grouped(misfits)} would not fit ${castLabel(id)}` : [];
  });
  const harm = harms.length > 0 ? `: ${listed(harms, 2)}` : "";
  return [
    `The optimizer's ${counted(state.length, "tensor")} ${state.length === 1 ? "is" : "are"} left out, and best kept as stored${harm}.`,
  ];
}

/** They are in the gate and in the list of every tensor, so a reader has to learn why the table is without them. */
function leftOutNotes(assessment: Assessment): string[] {
  const { constants, deciding, quantisable, casts } = assessment;
  const notes: string[] = [];
  if (constants.size > 0 && !constants.has(deciding[0]))
    notes.push(`The table leaves out ${counted(constants.size, "constant")}.`);
  if (casts.some((cast) => decidingFor(cast, assessment).length < deciding.length)) {
    const vectors = counted(deciding.length - quantisable.length, "vector");
    notes.push(`At 8 bits or fewer the table leaves out ${vectors}: nobody quantises biases and norms.`);
  }
  return notes;
}

export const RETAINED_NOTE =
  "Every step was judged, but the tables hold each result only at its first, last and worst steps. A scan with --all retains the rest.";

/** What a reader needs to know of the table of formats. */
export function formatNotes(rows: FormatRow[], assessment: Assessment): string[] {
  const notes = [...optimizerNote(assessment), ...leftOutNotes(assessment)];
  const coarse = rows.find(({ stats, worstError }) => stats.verdict === "fits" && worstError > assessment.budget);
  if (coarse) {
    const bound = percent(errorLimit(coarse.cast));
    notes.push(
      `"fits" means an error within what its bits allow, ${bound} for ${coarse.label}, and not that the model will bear it.`,
    );
  }
  const clamping = rows.filter(({ stats }) => stats.overflow > 0 && stats.error).map(({ label }) => label);
  if (clamping.length > 0)
    notes.push(`In ${listed(clamping)} an overflow is clamped to the largest value, and is part of the error.`);
  const estimated = rows.filter((row) => row.estimated);
  if (estimated.length > 0) {
    const subject = estimated.length === rows.length ? "The figures are" : `${estimated[0].label} is`;
    notes.push(`${subject} estimated from histograms, but whether a value overflows or underflows is exact.`);
  }
  if (thinnedRuns(assessment).length > 0) notes.push(RETAINED_NOTE);
  return notes;
}
