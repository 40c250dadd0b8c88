/** The losses that mean nothing: those of tensors that hold only rounding noise, and an epsilon's last digits. */

import type { CastStats } from "../measure/stats.js";
import type { ConstantKind } from "../model/constants.js";
import { isBias } from "../model/parameters.js";
import { product } from "../tensor/shape.js";
import { isGradient } from "./roles.js";
import type { Tensor } from "./schema.js";

/** Float32's rounding noise is near 2^-24 of the terms that cancelled. Real gradients differ by far less than this. */
const NEGLIGIBLE_SHARE = 2 ** -16;

/** Some biases have a true gradient of zero, such as a key bias or one before BatchNorm. */
export function negligibleGradients(tensors: readonly Tensor[]): Set<Tensor> {
  const gradients = tensors.filter((tensor) => isGradient(tensor) && tensor.nonzero > 0);
  const sizes = Float64Array.from(gradients, ({ maxAbs }) => maxAbs).sort();
  const median = sizes[(sizes.length - 1) >> 1] / 2 + sizes[sizes.length >> 1] / 2;
  return new Set(
    gradients.filter(
      ({ name, maxAbs, negligible }) => negligible ?? (maxAbs < median * NEGLIGIBLE_SHARE && isBias(name)),
    ),
  );
}

/** An operation's result with fewer values than this is often a sum in which everything cancels. */
export const FEWEST_COUNTING_VALUES = 1024;

export function isSmallResult({ estimated, role, shape }: Tensor): boolean {
  const isResult = role === "activations" || role === "activation-gradients";
  return estimated === true && isResult && product(shape) < FEWEST_COUNTING_VALUES;
}

/** Whether a tensor that counts for overflow only has one. In a recording even a clamped one counts. */
export function hasOverflowed({ estimated }: Tensor, { error, overflow }: CastStats): boolean {
  return error === null || (estimated === true && overflow > 0);
}

/** Whether a cast takes a value out of range altogether, at either end. */
export function overflowsOrVanishes({ overflow, error }: CastStats): boolean {
  return overflow > 0 || !error || error.max >= 1;
}

/** An epsilon does its job at a few digits. FP16 has 1e-5 only as a subnormal, and every FP16 model runs so. */
export function bearsRounding(kind: ConstantKind | undefined, stats: CastStats): boolean {
  return (kind === "epsilon" || kind === "literal") && !overflowsOrVanishes(stats);
}
