/** Turns a pair's differences into its figures, and says what is wrong with it, if anything. */

import { type Operand, operandOf } from "../../inputs/open-tensors.js";
import { constantKind } from "../../model/constants.js";
import { normRatio, rootMean, type SquareSum } from "../../numerics/square-sum.js";
import { counted, figure, shapeText } from "../../support/text.js";
import { sameShape } from "../../tensor/shape.js";
import { countOf, indexAt, quantisationOf, readNumbers, type Values } from "../../tensor/values.js";
import { type Clamped, clampedConstant } from "./clamped.js";
import type { Differences } from "./differences.js";
import { STRETCH_FACTOR } from "./stretches.js";
import type { TensorPair } from "./twins.js";

/** Above the √3 of the unluckiest rounding to nearest. */
export const MOST_TIMES_EXPECTED = 2;
/** An error of this share of the tensor's rms matters, however coarse the type. */
const LARGE_SHARE = 0.5;

export interface Fault {
  limit: "shape" | "nonFinite" | "check" | "l2Error" | "missing" | "unread";
  /** What follows the tensor's name in a sentence. */
  message: string;
}

/** The file, name, dtype and shape are the reference's. The errors are null if the other has another shape. */
export interface ComparedTensor extends Operand {
  count: number;
  other: Operand & { quantised?: string };
  /** ‖other − reference‖ / ‖reference‖, over the places where both are finite. */
  l2: number | null;
  /** What the other's type or scheme alone would give. */
  expectedL2: number | null;
  /** The largest difference. */
  maxAbs: number | null;
  /** How many of the other's values are newly NaN or Inf. */
  nonFinite: number;
  fault?: Fault;
  /** It passes, and is left out of the total's errors. */
  clamped?: Clamped;
}

export function isComparable({ reference, other }: TensorPair): boolean {
  return sameShape(reference.values.shape, other.values.shape) && countOf(reference.values) === countOf(other.values);
}

export function expectedOf({ cast, noise }: Differences): SquareSum {
  return rootMean(cast, 1) > rootMean(noise, 1) ? cast : noise;
}

/** The other's scheme, or its dtype. */
export function storageOf({ quantised, dtype }: ComparedTensor["other"]): string {
  return quantised ?? dtype;
}

function timesText(error: number, expected: number): string {
  return expected > 0 ? `${figure(error / expected)} times what` : "more than";
}

function isAllZero(values: Values): boolean {
  return readNumbers(values, 0, new Float64Array(countOf(values))).every((value) => value === 0);
}

function faultOf(pair: TensorPair, found: Differences, storage: string, limit?: number): Fault | undefined {
  const { reference, other } = pair;
  const placeOf = (flat: number): string => `[${indexAt(reference.values, flat).join(", ")}]`;
  const { nonFinite, firstNonFinite = 0, stretch } = found;
  if (nonFinite > 0) {
    const message = `has ${counted(nonFinite, "new NaN or Inf value")}; the first is at ${placeOf(firstNonFinite)}.`;
    return { limit: "nonFinite", message };
  }
  if (found.firstErased !== undefined) {
    const message = `has an ordinary number at ${placeOf(found.firstErased)}, where the reference has NaN or Inf.`;
    return { limit: "nonFinite", message };
  }
  const l2 = normRatio(found.error, found.reference);
  const hasError = l2 === Infinity ? "is not all zero, as the reference is" : `has an L2 error of ${figure(l2)}`;
  // That is all that the type can do, and yet the model then divides by zero.
  if (l2 === 1 && constantKind(reference.name) === "epsilon" && isAllZero(other.values))
    return { limit: "check", message: `is an epsilon, and vanishes in ${storage}.` };
  if (limit !== undefined)
    return l2 > limit ? { limit: "l2Error", message: `${hasError}, over the limit of ${figure(limit)}.` } : undefined;

  const count = countOf(reference.values);
  const error = rootMean(found.error, count);
  const expected = rootMean(expectedOf(found), count);
  if (error > MOST_TIMES_EXPECTED * expected) {
    const explained = l2 === Infinity ? "" : `, ${timesText(error, expected)} ${storage} alone explains`;
    return { limit: "check", message: `${hasError}${explained}.` };
  }
  // A stretch of small values may be far off for its size, and still be nothing beside the rest.
  const negligible = Math.min(STRETCH_FACTOR * expected, LARGE_SHARE * rootMean(found.reference, count));
  if (!stretch || stretch.error <= negligible) return undefined;
  const times = timesText(stretch.error, stretch.expected);
  const values = `${counted(stretch.count, "value")} from ${placeOf(stretch.start)}`;
  return { limit: "check", message: `is off in the ${values}, by ${times} ${storage} alone explains.` };
}

/** `found` is undefined for a pair that is not comparable. */
export function judgePair(pair: TensorPair, found: Differences | undefined, maxL2Error?: number): ComparedTensor {
  const { reference, other } = pair;
  const described = {
    ...operandOf(reference),
    count: countOf(reference.values),
    other: { ...operandOf(other), quantised: quantisationOf(other.values)?.quantised },
  };
  if (!found) {
    const [wanted, given] = [reference, other].map(({ values: { shape, dtype } }) =>
      dtype.kind === "complex" ? `${shapeText(shape)}, complex` : shapeText(shape),
    );
    const fault: Fault = { limit: "shape", message: `has shape ${given}, and ${wanted} in the reference.` };
    return { ...described, l2: null, expectedL2: null, maxAbs: null, nonFinite: 0, fault };
  }
  const fault = faultOf(pair, found, storageOf(described.other), maxL2Error);
  const clamped = fault && fault.limit !== "nonFinite" ? clampedConstant(pair) : undefined;
  return {
    ...described,
    l2: normRatio(found.error, found.reference),
    expectedL2: normRatio(expectedOf(found), found.reference),
    maxAbs: found.maxAbs,
    nonFinite: found.nonFinite,
    ...(clamped ? { clamped } : { fault }),
  };
}
