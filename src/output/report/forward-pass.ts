/** The largest forward value along the model, for a chart. */

import type { Cast } from "../../numerics/casts.js";
import type { Assessment } from "../../report/assessment.js";
import type { Tensor } from "../../report/schema.js";
import { hasNonFinite, isForward } from "../../report/selection.js";
import { placeText } from "../../report/wording.js";
import { greatest } from "../../support/collections.js";
import { figure } from "../../support/text.js";

/** Fewer make no line. */
const FEWEST_RESULTS = 8;

export interface ForwardPass {
  step?: number;
  /** In the order of execution, or of the file. */
  results: Tensor[];
  /** The selected format with the least range. */
  cast: Cast;
  /** The place of the first result that overflows it, or that already holds NaN or Inf. */
  firstOverflow?: number;
}

/** Of the step with the first overflow or, without one, with the largest value. */
export function forwardPassOf({ listed: tensors, casts }: Assessment): ForwardPass | undefined {
  const unscaled = casts.filter(({ scaling }) => !scaling);
  const forward = tensors.filter(isForward);
  if (unscaled.length === 0 || forward.length === 0) return undefined;
  const cast = greatest(unscaled, ({ format }) => -format.max);
  const first = forward.find((tensor) => tensor.casts[cast.id].overflow > 0 || hasNonFinite(tensor));
  const { step } = first ?? greatest(forward, ({ maxAbs }) => maxAbs);
  const results = forward.filter((tensor) => tensor.step === step);
  if (results.length < FEWEST_RESULTS) return undefined;
  return { step, results, cast, firstOverflow: first && results.indexOf(first) };
}

/** The place of the result that a chart marks: the first overflow or, without one, the largest. */
export function markOf({ results, firstOverflow }: ForwardPass): { place: number; label: string; caption: string } {
  const place = firstOverflow ?? results.indexOf(greatest(results, ({ maxAbs }) => maxAbs));
  const marked = results[place];
  const where = placeText({ ...marked, step: undefined });
  if (firstOverflow === undefined) {
    const largest = figure(marked.maxAbs);
    return { place, label: `largest, ${largest}`, caption: `The largest is ${largest}, in ${where}.` };
  }
  const label = marked.nan > 0 && marked.inf === 0 ? "first NaN" : "first overflow";
  return { place, label, caption: `The ${label} is in ${where}.` };
}
