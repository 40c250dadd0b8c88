/** Which of the measured tensors count for what, and which of their losses mean nothing. */

import type { CastStats } from "../measure/stats.js";
import type { Job } from "../measure/tally.js";
import { type ConstantKind, constantOf } from "../model/constants.js";
import { secondMomentOf } from "../model/optimizer.js";
import { isBias } from "../model/parameters.js";
import { isDerivative, type Role } from "../model/roles.js";
import type { Cast } from "../numerics/casts.js";
import { byFrequency, sumOf } from "../support/collections.js";
import { byCodePoint } from "../support/text.js";
import { product } from "../tensor/shape.js";
import { quantisedTypeOf } from "./coverage.js";
import { isGradient } from "./roles.js";
import type { Report, Tensor } from "./schema.js";

/** What an assessment is made from. */
export interface Facts extends Readonly<Job>, Readonly<Pick<Report, "skipped" | "recordings" | "runs">> {
  /** All the tensors in the report's order, which for a recording is that of execution. */
  readonly listed: readonly Tensor[];
  /** A selection's, if that is known already. */
  readonly sorted?: readonly Tensor[];
  readonly budget: number;
}

export interface Selection extends Facts {
  /** By step, file and name, so that nothing depends on the order in which inputs were given or reports merged. */
  readonly sorted: readonly Tensor[];
  /** Those of `sorted` that the choice and the gate look at. */
  readonly tensors: readonly Tensor[];
  /** One of those for each stretch that has the same file, type and role. A large model has few. */
  readonly kinds: readonly Tensor[];
  /** Those that the choice is made for. Optimizer state and constants take part only if there is nothing else. */
  readonly deciding: readonly Tensor[];
  /** For casts of 8 bits or fewer: the same without a model's biases and norms, which nobody quantises. */
  readonly quantisable: readonly Tensor[];
  /** What is computed from a constant, such as its gradient, is none. */
  readonly constants: ReadonlyMap<Tensor, ConstantKind>;
  readonly secondMoments: readonly Tensor[];
  /** Gradients that are only rounding noise. */
  readonly negligible: ReadonlySet<Tensor>;
  /** Those, and a recording's small results. Their underflow and error mean nothing. */
  readonly overflowOnly: ReadonlySet<Tensor>;
  /** Those whose own NaN or Inf is a fault, judged or not. */
  readonly nonFinite: readonly Tensor[];
  readonly roles: ReadonlySet<Role>;
  readonly hasGradients: boolean;
  /** What follows a NaN or Inf in a run says nothing of any format. */
  readonly isBrokenRun: boolean;
  /** The schemes in which a quantised model is stored, the commonest first. Empty for any other input. */
  readonly storedAs: readonly string[];
}

export function isJudged({ keptWide, stepSkipped, saturates }: Tensor): boolean {
  return !keptWide && !stepSkipped && !saturates;
}

/** Whether its range matters in 16 bits. */
export function isNarrowed({ keptWide, saturates }: Tensor): boolean {
  return !keptWide && !saturates;
}

/** A derivative takes no loss scale, as an activation takes none, but it comes in the backward pass. */
export function isForward(tensor: Tensor): boolean {
  return tensor.role === "activations" && isJudged(tensor) && !isDerivative(tensor.name);
}

export function holdsNonFinite({ nan, inf }: Tensor): boolean {
  return nan + inf > 0;
}

export function isAllZero({ count, zeros }: Tensor): boolean {
  return count > 0 && zeros === count;
}

/** How many values a step's summary counts as NaN or Inf. */
export function nonFiniteIn(tensors: readonly Tensor[]): number {
  return sumOf(tensors, (tensor) => tensor.nan + (isNarrowed(tensor) ? tensor.inf : 0));
}

/** A NaN spoils a run in any type. Only a step that a GradScaler skipped is meant to have some. */
export function countsAsNonFinite(tensor: Tensor): boolean {
  return isJudged(tensor) ? holdsNonFinite(tensor) : tensor.nan > 0 && !tensor.stepSkipped;
}

/** Apart from a mask. In a file an Inf may be one. A recording counts masks apart, so there it is an overflow. */
export function hasNonFinite({ nan, inf, estimated }: Tensor): boolean {
  return nan > 0 || (inf > 0 && estimated === true);
}

/** The loss scale at which the tensor was cast. */
export function scaleOf(tensor: Pick<Tensor, "scale">, { scale }: { scale: number }): number {
  return tensor.scale ?? scale;
}

/** The largest magnitude that a cast was given. */
export function scaledAmax(tensor: Tensor, facts: { scale: number }): number {
  return tensor.maxAbs * scaleOf(tensor, facts);
}

/** A gradient, or a tensor of unknown role that `--scale` took for one. The advice must suit what the gate would see. */
export function followsLossScale(tensor: Tensor, facts: { scale: number }): boolean {
  if (tensor.scaleUnknown) return false;
  return isGradient(tensor) || (tensor.role === "unknown" && scaleOf(tensor, facts) !== 1);
}

/** Unless a scale is given, a recording's gradients are cast at one of our choosing, which a scaler would move. */
export function isAtChosenScale(tensor: Tensor): boolean {
  return tensor.estimated === true && tensor.scale !== undefined && isGradient(tensor) && !tensor.scaleUnknown;
}

export function mayBeWeight({ role }: Tensor): boolean {
  return role === "weights" || role === "unknown";
}

/** A bias, a norm's weight or the like, under however many axes of length 1. */
export function isWeightVector({ role, shape, estimated }: Tensor): boolean {
  return role === "weights" && !estimated && shape.reduce((axes, length) => axes + Number(length > 1), 0) < 2;
}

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

/** Whether what a cast does to the tensor means nothing, as it counts only for an overflow and has none. */
export function isNoise(tensor: Tensor, stats: CastStats, { overflowOnly }: Selection): boolean {
  return overflowOnly.has(tensor) && !hasOverflowed(tensor, stats);
}

function quantises({ format }: Cast): boolean {
  return format.storageBits <= 8;
}

/** The tensors that a cast is judged by. */
export function decidingFor(cast: Cast, { deciding, quantisable }: Selection): readonly Tensor[] {
  return quantises(cast) ? quantisable : deciding;
}

/** Those without a step come first. */
export function byStep(left: Tensor, right: Tensor): number {
  return (left.step ?? -1) - (right.step ?? -1);
}

function inFixedOrder(left: Tensor, right: Tensor): number {
  if (left.step !== right.step) return byStep(left, right);
  return left.file === right.file ? byCodePoint(left.name, right.name) : byCodePoint(left.file, right.file);
}

function isAlike({ file, dtype, quantised, role }: Tensor, other: Tensor): boolean {
  return role === other.role && file === other.file && dtype === other.dtype && quantised === other.quantised;
}

/** All of them, if none would be left. */
function without(tensors: Tensor[], isLeftOut: (tensor: Tensor) => boolean): Tensor[] {
  const rest = tensors.filter((tensor) => !isLeftOut(tensor));
  return rest.length > 0 && rest.length < tensors.length ? rest : tensors;
}

function schemesOf(deciding: Tensor[]): string[] {
  const isModel = deciding.every((tensor) => mayBeWeight(tensor) && !tensor.estimated);
  const schemes = isModel ? deciding.map(quantisedTypeOf).filter((scheme) => scheme !== undefined) : [];
  return byFrequency(schemes).map(([scheme]) => scheme);
}

export function select(facts: Facts): Selection {
  const sorted = facts.sorted ?? facts.listed.toSorted(inFixedOrder);
  const tensors: Tensor[] = [];
  const kinds: Tensor[] = [];
  const nonFinite: Tensor[] = [];
  const secondMoments: Tensor[] = [];
  const small: Tensor[] = [];
  const constants = new Map<Tensor, ConstantKind>();
  const roles = new Set<Role>();
  // One pass, since a large model's tensors do not stay in the processor's cache.
  for (const tensor of sorted) {
    roles.add(tensor.role);
    if (countsAsNonFinite(tensor)) nonFinite.push(tensor);
    if (!isJudged(tensor)) continue;
    tensors.push(tensor);
    if (kinds.length === 0 || !isAlike(tensor, kinds[kinds.length - 1])) kinds.push(tensor);
    if (isSmallResult(tensor)) small.push(tensor);
    if (secondMomentOf(tensor.name, tensor.role === "optimizer-state")) secondMoments.push(tensor);
    const kind = mayBeWeight(tensor) && constantOf(tensor);
    if (kind) constants.set(tensor, kind);
  }
  const hasGradients = kinds.some(isGradient);
  const negligible = negligibleGradients(hasGradients ? tensors : []);
  let deciding = tensors;
  if (roles.has("optimizer-state")) deciding = without(deciding, ({ role }) => role === "optimizer-state");
  if (constants.size > 0) deciding = without(deciding, (tensor) => constants.has(tensor));
  return {
    ...facts,
    sorted,
    tensors,
    kinds,
    deciding,
    quantisable: facts.casts.some(quantises) ? without(deciding, isWeightVector) : deciding,
    constants,
    secondMoments,
    negligible,
    overflowOnly: new Set([...negligible, ...small]),
    nonFinite,
    roles,
    hasGradients,
    isBrokenRun: nonFinite.some(({ estimated }) => estimated),
    storedAs: kinds.some(quantisedTypeOf) ? schemesOf(deciding) : [],
  };
}
