/** The largest forward value along the model, for a chart. */

import type { Cast } from "../numerics/casts.js";
import { isSpoilt } from "../report/advice/choice.js";
import type { Tensor } from "../report/schema.js";
import { isJudged, type Situation } from "../report/situation.js";
import { greatest } from "../support/collections.js";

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
export function forwardPassOf({ listed: tensors, casts }: Situation): ForwardPass | undefined {
  const unscaled = casts.filter(({ scaling }) => !scaling);
  const forward = tensors.filter((tensor) => tensor.role === "activations" && isJudged(tensor));
  if (unscaled.length === 0 || forward.length === 0) return undefined;
  const cast = greatest(unscaled, ({ format }) => -format.max);
  const first = forward.find((tensor) => tensor.casts[cast.id].overflow > 0 || isSpoilt(tensor));
  const { step } = first ?? greatest(forward, ({ maxAbs }) => maxAbs);
  const results = forward.filter((tensor) => tensor.step === step);
  if (results.length < FEWEST_RESULTS) return undefined;
  return { step, results, cast, firstOverflow: first && results.indexOf(first) };
}
