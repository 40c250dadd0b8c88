/** A cast's verdict as measured, in words. */

import { worstVerdict } from "../../../measure/pooling.js";
import type { Verdict } from "../../../measure/stats.js";
import { type Cast, castLabel, errorLimit } from "../../../numerics/casts.js";
import { headroom } from "../../../numerics/rounder.js";
import type { Assessment } from "../../../report/assessment.js";
import { isRecordedInFp32 } from "../../../report/coverage.js";
import { thinnedRuns } from "../../../report/recording/census.js";
import type { Report, Tensor } from "../../../report/schema.js";
import { hasOverflowed, isAtChosenScale, scaledAmax } from "../../../report/selection.js";
import { placeText } from "../../../report/wording.js";
import { greatest } from "../../../support/collections.js";
import { counted, figure, figuresApart, grouped, scaleText } from "../../../support/text.js";

/** NaN and Inf take no part in a verdict, so it must not seem to speak for them. */
export function valueNoun(tensors: readonly Tensor[]): string {
  return tensors.some(({ nan, inf }) => nan + inf > 0) ? "finite value" : "value";
}

export function tensorNoun({ recordings }: Pick<Report, "recordings">): string {
  return recordings?.length ? "result" : "tensor";
}

/** Empty where there is none to speak of. It continues the statement of a verdict. */
export function headroomClause(cast: Cast, all: readonly Tensor[], assessment: Assessment, joint = "and"): string {
  // The window speaks for those.
  const tensors = all.filter((tensor) => !isAtChosenScale(tensor));
  const amax = tensors.reduce((largest, tensor) => Math.max(largest, scaledAmax(tensor, assessment)), 0);
  if (cast.scaling || amax === 0 || all.some(({ casts }) => !casts[cast.id].error)) return "";
  const log2Room = amax < Infinity ? headroom(amax, cast) : -1;
  if (log2Room < 0) return `, ${joint} no headroom: its largest values are clamped`;
  const room = log2Room > 10 ? `2^${log2Room}` : `${2 ** log2Room}x`;
  return `, ${joint} ${log2Room === 0 ? "under 2x" : room} of headroom below overflow`;
}

/** In a run the first overflow is the cause of the rest. In a file, the largest says how far out of range it is. */
function overflowClause(cast: Cast, overflowing: readonly Tensor[], assessment: Assessment): string {
  const amaxOf = (tensor: Tensor): number => scaledAmax(tensor, assessment);
  const among = new Set(overflowing);
  const first = assessment.listed.find((tensor) => tensor.estimated && among.has(tensor));
  const named = first ?? greatest(overflowing, amaxOf);
  const [reach, largest] = figuresApart(amaxOf(named), cast.format.max);
  return `${first ? `the first is ${placeText(first)}, which` : placeText(named)} reaches ${reach}, past the format's largest value of ${largest}`;
}

/** The statement has no full stop. */
export function verdictOf(
  cast: Cast,
  all: readonly Tensor[],
  assessment: Assessment,
): { verdict: Verdict; statement: string } {
  const { scale, overflowOnly } = assessment;
  const counting = all.filter((tensor) => !overflowOnly.has(tensor) || hasOverflowed(tensor, tensor.casts[cast.id]));
  const verdict = worstVerdict(counting, cast.id);
  const alike = counting.filter(({ casts }) => casts[cast.id].verdict === verdict);
  const worst = greatest(alike, ({ casts }) => casts[cast.id].error?.l2 ?? Infinity);
  const several = all.length > 1;
  const noun = `${thinnedRuns(assessment).length > 0 ? "retained " : ""}${tensorNoun(assessment)}`;
  const among = several ? ` in ${grouped(alike.length)} of ${counted(all.length, noun)}` : "";
  const error = figure(worst?.casts[cast.id].error?.l2 ?? 0);
  const unless = isRecordedInFp32(assessment) ? ", unless the code upcasts there" : "";
  const predicates: Record<Verdict, () => string> = {
    exact: () => `is exact, with no ${valueNoun(all)} changed`,
    fits: () => `fits, with an L2 error of ${several ? "at most " : ""}${error}`,
    degraded: () =>
      `is degraded${among}: L2 error ${error}${several ? ` in ${placeText(worst)}` : ""}, where ${figure(errorLimit(cast))} would fit`,
    overflow: () => `overflows${among}${unless}: ${overflowClause(cast, alike, assessment)}`,
  };
  const subject = `${castLabel(cast.id)}${scale === 1 ? "" : ` at a scale of ${scaleText(scale)}`}`;
  return { verdict, statement: `${subject} ${predicates[verdict]()}` };
}
