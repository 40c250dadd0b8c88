/** Measures and judges every pair of two inputs. */

import type { Skipped } from "../../inputs/inputs.js";
import type { Place } from "../../inputs/matching.js";
import { type Running, runOnPairs } from "../../measure/pairs.js";
import { addSum, emptySum, normRatio } from "../../numerics/square-sum.js";
import { sumOf } from "../../support/collections.js";
import type { Warning } from "../../support/errors.js";
import { counted, listedNames } from "../../support/text.js";
import { countOf, equivalentCast, grainOf } from "../../tensor/values.js";
import { type Differences, FIND_DIFFERENCES, mergeDifferences } from "./differences.js";
import { expectedOf, isComparable, judgePair } from "./judge.js";
import type { ComparedTensor, Comparison, Fault } from "./result.js";
import { castWithTiles } from "./steps.js";
import type { TensorPair } from "./twins.js";

function nonFiniteWarnings(found: Map<TensorPair, Differences>): Warning[] {
  const kinds = [
    ["sharedNonFinite", "non-finite-input", "the same NaN or Inf in both inputs"],
    ["madeFinite", "made-finite", "an Inf that was clamped"],
  ] as const;
  return kinds.flatMap(([field, code, what]) => {
    const holding = [...found].filter(([, differences]) => differences[field] > 0);
    if (holding.length === 0) return [];
    const count = sumOf(holding, ([, differences]) => differences[field]);
    const names = listedNames(holding.map(([{ reference }]) => reference));
    return { file: null, code, message: `the errors leave out ${counted(count, "value")} with ${what}, in ${names}.` };
  });
}

export async function comparePairs(
  pairs: TensorPair[],
  maxL2Error: number | undefined,
  running: Running,
): Promise<Pick<Comparison, "tensors" | "total" | "warnings">> {
  const comparable = pairs.filter(isComparable);
  const bySpan = await runOnPairs(
    FIND_DIFFERENCES,
    comparable.map(({ reference, other }) => {
      const scheme = equivalentCast(other.values);
      const grain = grainOf(other.values);
      const casts = scheme ? [scheme] : [];
      if (grain) casts.push(castWithTiles(grain));
      return { values: reference.values, others: [other.values], settings: { scheme }, casts };
    }),
    running,
  );
  const found = new Map(comparable.map((pair, index) => [pair, mergeDifferences(bySpan[index])]));
  const tensors = pairs.map((pair) => judgePair(pair, found.get(pair), maxL2Error));
  // A mask's size would drown every other error.
  const pooled = pairs.flatMap((pair, index) => (tensors[index].clamped ? [] : (found.get(pair) ?? [])));
  const { error, reference, maxAbs, nonFinite } = mergeDifferences(pooled);
  const expected = emptySum();
  for (const differences of pooled) addSum(expected, expectedOf(differences));
  return {
    tensors,
    total: {
      count: sumOf(comparable, (pair) => countOf(pair.reference.values)),
      l2: normRatio(error, reference),
      expectedL2: normRatio(expected, reference),
      maxAbs,
      nonFinite,
    },
    warnings: nonFiniteWarnings(found),
  };
}

export function gateOf(tensors: ComparedTensor[], missing: Place[], unread: Skipped[]): Comparison["gate"] {
  const violation = ({ file, name }: Place, fault: Fault): Place & Fault => ({ file, name, ...fault });
  const violations = [
    ...tensors.flatMap((tensor) => (tensor.fault ? violation(tensor, tensor.fault) : [])),
    ...missing.map((tensor) => violation(tensor, { limit: "missing", message: "is only in the reference." })),
    ...unread.map((skip) => violation(skip, { limit: "unread", message: `could not be read: ${skip.reason}.` })),
  ];
  return { passed: violations.length === 0, violations };
}
