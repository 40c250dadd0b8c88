/** A cast's verdict as measured, in words. */

import { type Verdict, worstVerdict } from "../measure/figures.js";
import { type Cast, castLabel, unitRoundoff } from "../numerics/casts.js";
import { headroom } from "../numerics/rounder.js";
import type { Tensor } from "../report/schema.js";
import { greatest } from "../support/collections.js";
import { counted, figure, grouped, quoted, scaleText } from "../support/text.js";

/** NaN and Inf take no part in a verdict, so it must not seem to speak for them. */
export function valueNoun(tensors: readonly Tensor[]): string {
  return tensors.some(({ nan, inf }) => nan + inf > 0) ? "finite value" : "value";
}

/** Empty where there is none to speak of. It continues the statement of a verdict. */
export function headroomClause(cast: Cast, tensors: readonly Tensor[], scale: number): string {
  const peak = greatest(tensors, ({ maxAbs }) => maxAbs).maxAbs * scale;
  if (cast.scaling || peak === 0 || tensors.some(({ casts }) => !casts[cast.id].error)) return "";
  const octaves = peak < Infinity ? headroom(peak, cast) : -1;
  if (octaves < 0) return ", and no headroom: its largest values are clamped";
  return `, and ${octaves === 0 ? "under 1 octave" : counted(octaves, "octave")} of headroom below overflow`;
}

/** The statement has no full stop. */
export function verdictOf(
  cast: Cast,
  tensors: readonly Tensor[],
  scale: number,
): { verdict: Verdict; statement: string } {
  const errorOf = ({ casts }: Tensor): number => casts[cast.id].error?.l2 ?? Infinity;
  const verdict = worstVerdict(tensors, cast.id);
  const alike = tensors.filter(({ casts }) => casts[cast.id].verdict === verdict);
  const worst = greatest(tensors, errorOf);
  const largest = greatest(alike, ({ maxAbs }) => maxAbs);
  const several = tensors.length > 1;
  const among = several ? ` in ${grouped(alike.length)} of ${grouped(tensors.length)} tensors` : "";
  const error = figure(errorOf(worst));
  const predicates: Record<Verdict, string> = {
    exact: `is exact, with no ${valueNoun(tensors)} changed`,
    fits: `fits, with an L2 error of ${several ? "at most " : ""}${error}`,
    degraded: `is degraded${among}: L2 error ${error}${several ? ` in ${quoted(worst.name)}` : ""}, where ${figure(unitRoundoff(cast))} would fit`,
    overflow: `overflows${among}: ${quoted(largest.name)} reaches ${figure(largest.maxAbs * scale)}, and its largest value is ${figure(cast.format.max)}`,
  };
  return {
    verdict,
    statement: `${castLabel(cast.id)}${scale === 1 ? "" : ` at a scale of ${scaleText(scale)}`} ${predicates[verdict]}`,
  };
}
