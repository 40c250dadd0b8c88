/** Tensors that hold only rounding noise, whose underflow and error mean nothing. */
import type { CastStats } from "../measure/stats.js";
import { product } from "../tensor/shape.js";
import { isGradient } from "./roles.js";
import type { Tensor } from "./schema.js";

/** Float32's rounding noise is near 2^-24 of the terms that cancelled. Real gradients differ by far less than this. */
const NEGLIGIBLE_SHARE = 2 ** -16;

/** Some biases have a true gradient of zero, such as a key bias or one before BatchNorm. */
export function negligibleGradients(tensors: readonly Tensor[]): Set<Tensor> {
  const gradients = tensors.filter((tensor) => isGradient(tensor) && tensor.nonzero > 0);
  const amaxes = Float64Array.from(gradients, ({ maxAbs }) => maxAbs).sort();
  const median = amaxes[(amaxes.length - 1) >> 1] / 2 + amaxes[amaxes.length >> 1] / 2;
  return new Set(gradients.filter(({ name, maxAbs }) => maxAbs < median * NEGLIGIBLE_SHARE && /bias/i.test(name)));
}

/** An operation's result with fewer values than this is often a sum in which everything cancels. */
export const FEWEST_COUNTING_VALUES = 1024;

export function isSmallResult({ estimated, role, shape }: Tensor): boolean {
  return estimated === true && role.startsWith("activation") && product(shape) < FEWEST_COUNTING_VALUES;
}

/** Whether a tensor that counts for overflow only has one. In a recording even a clamped one counts. */
export function hasOverflowed({ estimated }: Tensor, { error, overflow }: CastStats): boolean {
  return error === null || (estimated === true && overflow > 0);
}
