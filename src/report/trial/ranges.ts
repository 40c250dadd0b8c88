/** Where a replay outranks what a recording's ranges suggest, and where it has nothing to say. */

import { inEvaluation } from "../../model/evaluation.js";
import type { Cast } from "../../numerics/casts.js";
import { RECIPES } from "../../numerics/recipes.js";
import { isGradient } from "../roles.js";
import type { Tensor } from "../schema.js";
import type { Selection } from "../selection.js";
import type { Trial } from "./schema.js";

function overflowsIn(tensor: Tensor, { id }: Cast): boolean {
  return tensor.casts[id].overflow > 0;
}

/** Results that overflow only in an evaluation. The replays met smaller values there, so they do not speak for them. */
export function unreplayedOverflows({ tensors, casts }: Selection): Tensor[] {
  const half = casts.find(({ name }) => name === "fp16");
  if (!half) return [];
  const inRange = new Set(tensors.map(({ name }) => inEvaluation(name)));
  for (const tensor of tensors) if (overflowsIn(tensor, half)) inRange.delete(inEvaluation(tensor.name));
  return tensors.filter((tensor) => inRange.has(tensor.name) && overflowsIn(tensor, half));
}

/** A forward result that is past the format's range, while every replay in that format stayed finite, was never narrowed. */
export function isUpcast(tensor: Tensor, cast: Cast, { recipes }: Trial): boolean {
  if (isGradient(tensor) || !overflowsIn(tensor, cast)) return false;
  const faults = recipes.filter(({ id }) => RECIPES[id].format === cast.name).flatMap((recipe) => recipe.faults);
  return recipes.length > 0 && !faults.some(({ code }) => code === "non-finite" || code === "clamped-overflow");
}
