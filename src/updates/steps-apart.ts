/** How far apart two checkpoints are, where they say. */

import type { Contents } from "./optimizer.js";

export interface Distance {
  count: number;
  unit: "step" | "epoch";
}

/** From the surest: an optimizer's own count, a trainer's, and then the epoch, which is at least one step. */
const COUNTERS: [Distance["unit"], RegExp][] = [
  ["step", /(^|\.)state\.[^.]+\.step$/],
  ["step", /^(__metadata__\.)?(global_)?(steps?|iter|iter_num|iteration)$/],
  ["epoch", /^(__metadata__\.)?epoch$/],
];
const IN_PATHS: [Distance["unit"], RegExp][] = [
  ["step", /(?:step|iter|checkpoint)[-_=]?(\d+)/gi],
  ["epoch", /epoch[-_=]?(\d+)/gi],
];

function counterOf(contents: Contents, pattern: RegExp): number {
  const name = [...contents.notes.keys()].find((key) => pattern.test(key)) ?? contents.matching(pattern)[0]?.input;
  return name === undefined ? Number.NaN : Number(contents.number(name) ?? contents.notes.get(name));
}

function numberInPath({ members }: Contents, pattern: RegExp): number {
  return Number([...(members[0]?.file ?? "").matchAll(pattern)].at(-1)?.[1]);
}

export function distanceBetween(earlier: Contents, later: Contents): Distance | undefined {
  const apart = (unit: Distance["unit"], read: (contents: Contents) => number): Distance => ({
    unit,
    count: Math.abs(read(later) - read(earlier)),
  });
  const known = [
    ...COUNTERS.map(([unit, pattern]) => apart(unit, (contents) => counterOf(contents, pattern))),
    ...IN_PATHS.map(([unit, pattern]) => apart(unit, (contents) => numberInPath(contents, pattern))),
  ].filter(({ count }) => count > 0);
  return known.find(({ unit }) => unit === "step") ?? known[0];
}

export function isOneStep({ count, unit }: Distance): boolean {
  return count === 1 && unit === "step";
}
