/** Which cast each tensor of a conversion gets, and what that does to it. */

import type { Inputs } from "../../inputs/inputs.js";
import type { HeldTensor } from "../../inputs/open-tensors.js";
import { type Measured, measureEntries } from "../../measure/entries.js";
import type { Cast } from "../../numerics/casts.js";
import { parseCast } from "../../numerics/casts.js";
import { addSquares, emptySum, normRatio } from "../../numerics/square-sum.js";
import type { Judging } from "../../report/assemble.js";
import { chooseFor } from "../../report/choice.js";
import { withWindows } from "../../report/loss-scale.js";
import { roleOf } from "../../report/roles.js";
import { select } from "../../report/selection.js";
import { groupBy } from "../../support/collections.js";
import { BFLOAT16, type Dtype } from "../../tensor/dtypes.js";

/** What a tensor is cast to, and what the scan found that this does to it. */
export interface Choice {
  cast: Cast;
  measured: Measured;
}

export type Choices = Map<HeldTensor, Choice>;

/** Measures each tensor under its own cast alone. */
export async function measureChoices(
  inputs: Inputs,
  casts: Map<HeldTensor, Cast>,
  threads: number | undefined,
): Promise<Choices> {
  const choices: Choices = new Map();
  for (const group of groupBy(casts, ([, { id }]) => id).values()) {
    const [[, cast]] = group;
    const tensors = group.map(([tensor]) => tensor);
    const measurements = await measureEntries(inputs, { casts: [cast], scale: 1 }, threads, tensors);
    for (const [index, measured] of measurements.tensors.entries()) choices.set(tensors[index], { cast, measured });
  }
  return choices;
}

/** A file has nowhere to keep a loss scale, so this is the plan without one. */
export function planAtScaleOne(
  measurements: Measured[],
  casts: Cast[],
  { roles, budget }: Judging,
  allows: (cast: Cast, measured: Measured) => boolean,
): (Cast | undefined)[] {
  const tensors = measurements.map((measured) => ({ ...measured, role: roleOf(measured, roles) }));
  const selection = select({ listed: tensors, skipped: [], casts, scale: 1, budget });
  const unscaled = { ...withWindows(selection), usableWindow: undefined };
  return tensors.map((tensor) => chooseFor(tensor, (cast) => allows(cast, tensor), unscaled)?.cast);
}

/** Null if any tensor overflows. */
export function pooledError(choices: Choices): number | null {
  const error = emptySum();
  const energy = emptySum();
  for (const { cast, measured } of choices.values()) {
    const l2 = measured.casts[cast.id].error?.l2;
    if (l2 === undefined) return null;
    addSquares(error, measured.rms * l2, measured.nonzero + measured.zeros);
    addSquares(energy, measured.rms, measured.nonzero + measured.zeros);
  }
  return normRatio(error, energy);
}

/** FP16 where a tensor fits it, since it is the finer, and else BF16. One that fits neither stays as stored. */
export async function chooseFor16Bits(
  inputs: Inputs,
  tensors: readonly HeldTensor[],
  modelDtype: Dtype,
  threads: number | undefined,
): Promise<Choices> {
  const choices: Choices = new Map();
  for (const id of modelDtype.name === BFLOAT16.name ? ["bf16"] : ["fp16", "bf16"]) {
    const cast = parseCast(id);
    const left = tensors.filter((tensor) => !choices.has(tensor));
    for (const [tensor, choice] of await measureChoices(inputs, new Map(left.map((one) => [one, cast])), threads))
      if (["exact", "fits"].includes(choice.measured.casts[id].verdict)) choices.set(tensor, choice);
  }
  return choices;
}
