/** Pairs the tensors of two inputs. */

import { posix } from "node:path";
import { innermostName } from "../model/wrappers.js";
import { groupBy } from "../support/collections.js";
import { isLoneArray } from "./naming.js";

export interface Place {
  file: string;
  name: string;
  step?: number;
  rank?: number;
}

/** A pooled result has the file of its worst rank, which differs from step to step. */
function homeOf({ file, rank }: Place): string {
  return rank === undefined ? file : file.replace(/rank-\d+(?=[^/]*$)/, "rank");
}

/** What a tensor is known by in a set or a map, at whichever step. No path holds the separator. */
export function placeKey(place: Place): string {
  return `${homeOf(place)}\0${place.name}`;
}

export function stepPlaceKey(place: Place): string {
  return `${place.step}\0${placeKey(place)}`;
}

/** From the surest match to the loosest. A step's folder usually differs from the other's, and often its file. */
const KEYS: ((tensor: Place) => string)[] = [
  (place) => `${place.step}\0${posix.basename(homeOf(place))}\0${place.name}`,
  ({ name, step }) => `${step}\0${name}`,
  placeKey,
  (place) => `${posix.basename(homeOf(place))}\0${place.name}`,
  ({ name }) => name,
  ({ name }) => innermostName(name),
];

/** Each of `left` that has a twin in `right`, with that twin. Two lone arrays are twins whatever their names. */
export function matchTensors<L extends Place, R extends Place>(left: readonly L[], right: readonly R[]): Map<L, R> {
  if (left.length === 1 && right.length === 1 && isLoneArray(left[0]) && isLoneArray(right[0]))
    return new Map([[left[0], right[0]]]);
  const matches = new Map<L, R>();
  const taken = new Set<R>();
  for (const keyOf of KEYS) {
    const candidates = groupBy(right, keyOf);
    for (const [key, [tensor, rival]] of groupBy(left, keyOf)) {
      const [twin, twinsRival] = candidates.get(key) ?? [];
      if (!twin || rival || twinsRival || matches.has(tensor) || taken.has(twin)) continue;
      matches.set(tensor, twin);
      taken.add(twin);
    }
    if (matches.size === left.length) break;
  }
  return matches;
}
