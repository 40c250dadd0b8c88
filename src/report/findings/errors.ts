/** What is already wrong with the input. Every kind of report opens with these. */

import { posix } from "node:path";
import { stepPlaceKey } from "../../inputs/matching.js";
import { firstMomentBeside } from "../../model/optimizer.js";
import { sumOf } from "../../support/collections.js";
import { counted, grouped, listed, printable } from "../../support/text.js";
import { censusOf } from "../recording/census.js";
import type { Tensor } from "../schema.js";
import { holdsNonFinite } from "../selection.js";
import { atSteps, foldedList, placeText, type Rule } from "../wording.js";

/** Below this a gradient's square is zero even in float32, and its step is nothing beside Adam's epsilon. */
const SMALLEST_SQUARED = 1e-18;

function firstPlace(tensor: Tensor, isOneOfSeveral: boolean): string {
  const index = tensor.firstNan ?? tensor.firstInf;
  if (!index?.length) return "";
  return `; the first ${tensor.firstNan ? "NaN" : "Inf"}${isOneOfSeveral ? ` in ${placeText(tensor)}` : ""} is at [${index.join(", ")}]`;
}

export const ERRORS = {
  "non-finite-input": ({ nonFinite: affected, listed: inOrder, runs }) => {
    if (affected.length === 0) return false;
    const census = censusOf({ listed: affected, runs });
    const totals = Object.entries({ NaN: census.nan, Inf: census.inf });
    const amounts = listed(totals.flatMap(([kind, count]) => (count > 0 ? `${grouped(count)} ${kind}` : [])));
    const first = inOrder.find(
      (tensor) => tensor.estimated && tensor.step === affected[0].step && !tensor.saturates && holdsNonFinite(tensor),
    );
    if (first) {
      const cause = first.nan === 0 && first.dtype === "float16" ? "overflow" : "NaN or Inf";
      // A weight that is listed with no site is as the step found it.
      const wasStepped = first.role === "weights" && (first.site !== undefined || first.step !== inOrder[0].step);
      const origin = wasStepped ? "NaN or Inf came from the optimizer's step, and is in" : `${cause} arose in`;
      return `The run's first ${origin} ${placeText(first)}. In all, ${counted(census.nonFinite, "result")} ${census.nonFinite === 1 ? "holds" : "hold"} ${amounts}.`;
    }
    const withNan = affected.find(({ nan }) => nan > 0);
    const advice = withNan
      ? "Find where the first one arose."
      : "Unless they are a mask, find where the first one arose.";
    const where = firstPlace(withNan ?? affected[0], affected.length > 1);
    return `The input already holds ${amounts}, in ${foldedList(affected)}${atSteps(affected)}${where}. No cast caused this, and the figures leave those values out. ${advice}`;
  },

  "second-moment-already-zero": ({ tensors, secondMoments }) => {
    const seconds = secondMoments.filter(({ zeros }) => zeros > 0);
    if (seconds.length === 0) return false;
    const byPlace = new Map(tensors.map((tensor) => [stepPlaceKey(tensor), tensor]));
    const underflowed = seconds.filter(({ file, step, name, zeros, dtype }) => {
      const first = byPlace.get(stepPlaceKey({ file, step, name: firstMomentBeside(name) }));
      return first && zeros > first.zeros && (dtype === "float16" || (first.minAbs ?? 0) > SMALLEST_SQUARED);
    });
    return (
      underflowed.length > 0 &&
      `Do not resume from ${printable(posix.basename(underflowed[0].file))}: ${grouped(sumOf(seconds, ({ zeros }) => zeros))} of Adam's ` +
        `${grouped(sumOf(secondMoments, ({ count }) => count))} second moments are already zero, more than of its first, so they have underflowed. ` +
        "The next step divides by their root. Resume from FP32 state, or reset the optimizer."
    );
  },
} satisfies Record<string, Rule>;
