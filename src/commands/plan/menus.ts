/** From the weights and their importance to the casts that each can take, with what they cost and do. */

import type { HeldTensor } from "../../inputs/open-tensors.js";
import type { Running } from "../../measure/pairs.js";
import { isExpert } from "../../model/layers.js";
import type { Cast } from "../../numerics/casts.js";
import { bitsOf } from "../../numerics/scaling.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { numbersPerElement } from "../../tensor/dtypes.js";
import type { Option } from "./choice.js";
import { type Damage, measureDamage } from "./damage.js";
import { HOW_TO_SAVE_GRADIENTS, type Importances } from "./importance.js";
import { talliedReasons } from "./reasons.js";
import type { Request } from "./request.js";
import type { Scope } from "./scope.js";

export type Damages = Map<HeldTensor, Damage>;

/** `index` is the cast's place in the request. */
export type CastOption = Option & { index: number };

export function heldBits(cast: Cast, { values }: HeldTensor): number {
  return bitsOf(cast, values.shape, numbersPerElement(values.dtype));
}

export function refuseNothingToPlan(scope: Scope): void {
  if (scope.planned().length > 0) return;
  const isUnreached = [...scope.kept.values()].some((reason) => reason === "no-gradient" || reason === "zero-gradient");
  throw new InputError(
    `nothing to plan: every tensor stays as stored. Why: ${talliedReasons(scope.kept.values())}.\n` +
      (isUnreached ? HOW_TO_SAVE_GRADIENTS : "Only tensors of two or more axes are planned."),
  );
}

/** The casts that every tensor of a group can take. */
export function menuOf(group: HeldTensor[], damages: Damages, { casts, canStore, checkpoint }: Request): CastOption[] {
  return casts.flatMap((cast, index) => {
    const damage = sumOf(group, (tensor) => damages.get(tensor)?.byCast[index] ?? Infinity);
    if (!(damage < Infinity && group.every((tensor) => canStore(cast, tensor)))) return [];
    const bits = sumOf(group, (tensor) => heldBits(cast, tensor));
    const bytes = checkpoint ? sumOf(group, (tensor) => checkpoint.bytesOf(cast, tensor)) : bits / 8;
    return { index, bits, bytes, damage };
  });
}

/** Measures the damages, and takes out of `scope` what cannot be planned. */
export async function weigh(
  scope: Scope,
  importances: Importances,
  request: Request,
  running: Running,
): Promise<Damages> {
  const { casts, canStore } = request;
  scope.keep((tensor) => (casts.some((cast) => canStore(cast, tensor)) ? undefined : "shape"));
  scope.keep((tensor) => (importances.byWeight.has(tensor) ? undefined : "no-gradient"));
  const byWeight = new Map([...importances.byWeight].filter(([weight]) => !scope.kept.has(weight)));
  const damages = await measureDamage({ ...importances, byWeight }, casts, running);
  // An expert that no token reached must still take the cast of the others.
  const followsOthers = ({ name }: HeldTensor): boolean => request.joinsExperts === true && isExpert(name);
  scope.keep((tensor) => (damages.get(tensor)?.isReached || followsOthers(tensor) ? undefined : "zero-gradient"));
  scope.keep((tensor) => (menuOf([tensor], damages, request).length > 0 ? undefined : "overflow"));
  if (request.joinsExperts) scope.joinExperts();
  const withNoSharedCast = new Set(
    scope.groups().flatMap(({ tensors }) => (menuOf(tensors, damages, request).length === 0 ? tensors : [])),
  );
  scope.keep((tensor) => (withNoSharedCast.has(tensor) ? "shape" : undefined));
  refuseNothingToPlan(scope);
  return damages;
}
