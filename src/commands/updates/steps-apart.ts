/** How far apart two checkpoints are, where they say. */

import type { Contents } from "../../inputs/adam/contents.js";
import { COUNTER_KEYS, type StepUnit, stepsOfPaths } from "../../model/steps.js";

export interface Distance {
  count: number;
  unit: StepUnit;
}

function counterOf(contents: Contents, pattern: RegExp): number {
  const name = [...contents.notes.keys()].find((key) => pattern.test(key)) ?? contents.matching(pattern)[0]?.input;
  return name === undefined ? Number.NaN : Number(contents.number(name) ?? contents.notes.get(name));
}

function distanceInPaths(checkpoints: Contents[]): Distance[] {
  const paths = checkpoints.map(({ entries }) => entries[0].file);
  const { steps, unit } = stepsOfPaths(paths);
  const [earlier, later] = steps.values();
  return later === undefined ? [] : [{ unit, count: Math.abs(later - earlier) }];
}

export function distanceBetween(earlier: Contents, later: Contents): Distance | undefined {
  const counted = COUNTER_KEYS.map(([unit, pattern]) => ({
    unit,
    count: Math.abs(counterOf(later, pattern) - counterOf(earlier, pattern)),
  }));
  const known = [...counted.filter(({ count }) => count > 0), ...distanceInPaths([earlier, later])];
  return known.find(({ unit }) => unit === "step") ?? known[0];
}

export function isOneStep({ count, unit }: Distance): boolean {
  return count === 1 && unit === "step";
}
