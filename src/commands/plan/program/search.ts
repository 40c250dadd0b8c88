/** Finds the smallest plan whose output error is within a limit, both as predicted and as measured. */

import type { Option } from "../choice.js";

export interface Tried {
  damage: number;
  /** Null if it broke. */
  error: number | null;
}

const MOST_TRIES = 6;
/** After a miss the next try aims at this share of the damage that would fit. */
const AIM = 0.9;
/** A plan that measures this share of the limit ends the search. */
const NEAR = 0.8;

/** `floor` is what the model's own type does to its outputs. Independent errors add as squares. */
export function predictedError(damage: number, floor: number): number {
  return Math.sqrt(damage + floor ** 2);
}

/** If no plan is within the limit, it gives the widest. */
export async function search<T extends Tried>(
  frontier: readonly Option[],
  limit: number,
  floor: number,
  tryAt: (point: Option) => Promise<T>,
): Promise<T> {
  const last = frontier.length - 1;
  const firstWithin = (damage: number): number => {
    const place = frontier.findIndex((point) => point.damage <= damage);
    return place < 0 ? last : place;
  };
  let place = firstWithin(limit ** 2 - floor ** 2);
  let tooSmall = place - 1;
  let best: { place: number; tried: T } | undefined;
  for (let tries = 1; ; tries++) {
    const tried = await tryAt(frontier[place]);
    const error = tried.error ?? Infinity;
    if (error <= limit) best = { place, tried };
    else tooSmall = place;
    if (tooSmall === last) return tried;
    const isNear = error <= limit && error >= NEAR * limit;
    if (best && (isNear || best.place === tooSmall + 1 || tries >= MOST_TRIES)) return best.tried;

    // The damage that would just fit, by how far the prediction was off. Each further try aims lower.
    const excess = error ** 2 - floor ** 2;
    const aimed = firstWithin((AIM ** tries * (limit ** 2 - floor ** 2) * tried.damage) / excess);
    const tooLarge = best?.place ?? frontier.length;
    const isTelling = tried.error !== null && (!best || (aimed > tooSmall && aimed < tooLarge));
    const next = isTelling ? Math.max(aimed, tooSmall + 1) : Math.floor((tooSmall + tooLarge) / 2);
    place = tries < MOST_TRIES ? next : last;
  }
}
