/** From the weights and their importance to the casts that each can take, with the damage: Σ importance · (q − w)². */

import type { HeldTensor } from "../../inputs/open-tensors.js";
import { type Running, runOnPairs } from "../../measure/pairs.js";
import { WEIGH_ERRORS, type WeightedErrors } from "../../measure/weighted.js";
import { isExpert } from "../../model/layers.js";
import type { Cast } from "../../numerics/casts.js";
import { bitsOf } from "../../numerics/scaling.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { counted, listed, printable, quoted } from "../../support/text.js";
import type { Option } from "./choice.js";
import type { Importance, Importances } from "./importance.js";
import type { Target } from "./target.js";

/** One cast for a group of tensors. */
export interface CastOption extends Option {
  cast: Cast;
  damages: Map<HeldTensor, number>;
}

function refuseNonFinite(weight: HeldTensor, { tensors }: Importance, parts: WeightedErrors[], squared: boolean): void {
  const inWeight = sumOf(parts, ({ nonFiniteValues }) => nonFiniteValues);
  const inImportance = sumOf(parts, ({ invalidWeights }) => invalidWeights);
  if (inWeight > 0) {
    throw new InputError(
      `${quoted(weight.name)} in ${printable(weight.file)} has ${counted(inWeight, "NaN or Inf value")}, so it has no error to weigh.\n` +
        "Use an earlier checkpoint, or keep the tensor as stored with --exclude.",
    );
  }
  if (inImportance === 0) return;
  const files = listed(tensors.map(({ file }) => printable(file)));
  const place = `of ${quoted(weight.name)}, in ${files}, has`;
  throw new InputError(
    squared
      ? `the gradient ${place} ${counted(inImportance, "NaN or Inf value")}.\nThat step overflowed. Save the gradients of one in FP32 or BF16.`
      : `Adam's second moment ${place} ${counted(inImportance, "NaN, Inf or negative value")}.\nUse an earlier checkpoint, or pass --gradients.`,
  );
}

/** Takes out of the scope what cannot be planned, and gives the menu of each group that is left. */
export async function weigh(
  target: Target,
  { source, byWeight }: Importances,
  running: Running,
): Promise<CastOption[][]> {
  const { scope, casts, canStore, joinsExperts } = target;
  scope.keep((tensor) => (casts.some((cast) => canStore(cast, tensor)) ? undefined : "shape"));
  scope.keep((tensor) => (byWeight.has(tensor) ? undefined : "no-gradient"));

  const squared = source !== "adam";
  const weighted = [...byWeight].filter(([weight]) => !scope.kept.has(weight));
  const pairs = weighted.map(([{ values }, { tensors }]) => {
    const others = tensors.map((tensor) => tensor.values);
    return { values, others, casts, squared };
  });
  const bySpan = await runOnPairs(WEIGH_ERRORS, pairs, running);
  /** For each cast. Infinity where it overflows. */
  const damagesOf = new Map<HeldTensor, number[]>();
  const unreached = new Set<HeldTensor>();
  for (const [index, [weight, importance]] of weighted.entries()) {
    const parts = bySpan[index];
    refuseNonFinite(weight, importance, parts, squared);
    const damages = casts.map((_, at) => importance.factor * sumOf(parts, ({ errors }) => errors[at]));
    damagesOf.set(weight, damages);
    // An all-zero gradient says that the data never reached the weight, and not that it does not matter.
    if (!parts.some(({ weightSum }) => weightSum > 0)) unreached.add(weight);
  }
  const menuOf = (tensors: HeldTensor[]): CastOption[] =>
    casts.flatMap((cast, at) => {
      const damages = new Map(tensors.map((tensor) => [tensor, damagesOf.get(tensor)?.[at] ?? Infinity]));
      const damage = sumOf([...damages.values()], (own) => own);
      if (!(damage < Infinity && tensors.every((tensor) => canStore(cast, tensor)))) return [];
      const bits = sumOf(tensors, ({ values }) => bitsOf(cast, values.shape, 1));
      return { cast, damages, damage, bits, bytes: sumOf(tensors, (tensor) => target.bytesOf(cast, tensor)) };
    });

  // An expert that no token reached must still take the cast of the others.
  scope.keep((tensor) =>
    unreached.has(tensor) && !(joinsExperts && isExpert(tensor.name)) ? "zero-gradient" : undefined,
  );
  scope.keep((tensor) => (menuOf([tensor]).length > 0 ? undefined : "overflow"));
  if (joinsExperts) scope.joinExperts();
  const withNoSharedCast = new Set(scope.groups.flatMap(({ tensors }) => (menuOf(tensors).length > 0 ? [] : tensors)));
  scope.keep((tensor) => (withNoSharedCast.has(tensor) ? "shape" : undefined));
  return scope.groups.map(({ tensors }) => menuOf(tensors));
}
