/** Counts of results that stay right for a long run, whose report omits most of them. */

import type { Report, Tensor } from "../schema.js";
import { countsAsNonFinite, type Facts, isJudged } from "../selection.js";
import type { Census, Run } from "./schema.js";

const NONE: Census = { results: 0, judged: 0, keptWide: 0, stepSkipped: 0, saturates: 0, nonFinite: 0, nan: 0, inf: 0 };

/** `start` with the tensors added or, at a `sign` of -1, taken away. */
export function countedIn(tensors: readonly Tensor[], start = NONE, sign = 1): Census {
  const census = { ...start };
  for (const tensor of tensors) {
    census.results += sign;
    if (isJudged(tensor)) census.judged += sign;
    if (tensor.keptWide) census.keptWide += sign;
    else if (tensor.stepSkipped) census.stepSkipped += sign;
    if (tensor.saturates) census.saturates += sign;
    if (!countsAsNonFinite(tensor)) continue;
    census.nonFinite += sign;
    census.nan += sign * tensor.nan;
    census.inf += sign * tensor.inf;
  }
  return census;
}

export function thinnedRuns({ runs = [] }: Pick<Report, "runs">): Run[] {
  return runs.filter(({ omitted }) => omitted);
}

/** Tells whether a file is a rank of a run whose report omits steps. */
export function thinnedTest(report: Pick<Report, "runs">): (place: { file: string }) => boolean {
  const files = new Set(thinnedRuns(report).flatMap(({ ranks }) => ranks.map(({ file }) => file)));
  return ({ file }) => files.has(file);
}

export function censusOf({ listed, runs = [] }: Pick<Facts, "listed" | "runs">): Census {
  const census = countedIn(listed);
  for (const { omitted = NONE } of runs)
    for (const field of Object.keys(NONE) as (keyof Census)[]) census[field] += omitted[field];
  return census;
}
