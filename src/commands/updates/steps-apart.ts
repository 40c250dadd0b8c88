/** How far apart two checkpoints are, where they say. */

import type { Contents } from "../../inputs/adam/contents.js";
import { stepsOfPaths } from "../../report/steps.js";

export interface Distance {
  count: number;
  unit: "step" | "epoch";
}

/** From the surest: an optimizer's own count, a trainer's, and then the epoch, which is at least one step. */
const COUNTERS: [Distance["unit"], RegExp][] = [
  ["step", /(^|\.)state\..+\.step$/],
  ["step", /^(__metadata__\.)?(global_)?(steps?|iter|iter_num|iteration)$/],
  ["epoch", /^(__metadata__\.)?epoch$/],
];

function counterOf(contents: Contents, pattern: RegExp): number {
  const name = [...contents.notes.keys()].find((key) => pattern.test(key)) ?? contents.matching(pattern)[0]?.input;
  return name === undefined ? Number.NaN : Number(contents.number(name) ?? contents.notes.get(name));
}

function distanceInPaths(checkpoints: Contents[]): Distance[] {
  const paths = checkpoints.map(({ entries }) => entries[0].file);
  const [earlier, later] = stepsOfPaths(paths).values();
  const isEpoch = new RegExp(`epochs?\\W?_?0*${earlier}(?!\\d)`, "i").test(paths[0]);
  return later === undefined ? [] : [{ unit: isEpoch ? "epoch" : "step", count: Math.abs(later - earlier) }];
}

export function distanceBetween(earlier: Contents, later: Contents): Distance | undefined {
  const counted = COUNTERS.map(([unit, pattern]) => ({
    unit,
    count: Math.abs(counterOf(later, pattern) - counterOf(earlier, pattern)),
  }));
  const known = [...counted.filter(({ count }) => count > 0), ...distanceInPaths([earlier, later])];
  return known.find(({ unit }) => unit === "step") ?? known[0];
}

export function isOneStep({ count, unit }: Distance): boolean {
  return count === 1 && unit === "step";
}
