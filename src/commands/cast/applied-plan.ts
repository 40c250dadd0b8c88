/** Finds the tensors that a saved plan is about, in the input that it is applied to. */

import { matchTensors } from "../../inputs/matching.js";
import type { HeldTensor } from "../../inputs/open-tensors.js";
import type { Cast } from "../../numerics/casts.js";
import { InputError, type Warning } from "../../support/errors.js";
import { counted, grouped, listedNames, quoted, shapeText } from "../../support/text.js";
import { sameShape } from "../../tensor/shape.js";
import { countOf } from "../../tensor/values.js";
import type { PlanEntry, SavedPlan } from "./saved-plan.js";

const OTHER_MODEL = "Was the plan made for another model?";

function checkSize({ shape, count }: PlanEntry, { name, values }: HeldTensor): void {
  if (shape && !sameShape(shape, values.shape))
    throw new InputError(
      `${quoted(name)} has shape ${shapeText(values.shape)}, and the plan says ${shapeText(shape)}.\n${OTHER_MODEL}`,
    );
  if (count !== undefined && count !== countOf(values))
    throw new InputError(
      `${quoted(name)} has ${counted(countOf(values), "value")}, and the plan says ${grouped(count)}.\n${OTHER_MODEL}`,
    );
}

/** The cast of each tensor that the plan narrows and the filters select. */
export function applyPlan(
  plan: SavedPlan,
  tensors: HeldTensor[],
  selects: (name: string) => boolean,
): { casts: Map<HeldTensor, Cast>; excluded: Set<HeldTensor>; warnings: Warning[] } {
  const matches = matchTensors(plan.tensors, tensors);
  const missing = plan.tensors.filter((entry) => entry.cast && !matches.has(entry) && selects(entry.name));
  if (missing.length > 0)
    throw new InputError(
      `the input lacks ${counted(missing.length, "tensor")} that the plan casts: ${listedNames(missing)}.\n${OTHER_MODEL}`,
    );
  const casts = new Map<HeldTensor, Cast>();
  for (const [entry, tensor] of matches) {
    if (!entry.cast || !selects(tensor.name)) continue;
    checkSize(entry, tensor);
    casts.set(tensor, entry.cast);
  }
  const listed = new Set(matches.values());
  const unlisted = tensors.filter(
    (tensor) => !listed.has(tensor) && tensor.values.shape.length > 1 && selects(tensor.name),
  );
  const message = `the plan does not list ${listedNames(unlisted)}. What it does not list gets no cast from it.`;
  const excluded = new Set([...matches].filter(([{ kept }]) => kept === "excluded").map(([, tensor]) => tensor));
  return { casts, excluded, warnings: unlisted.length > 0 ? [{ file: null, code: "not-in-plan", message }] : [] };
}
