/** Finds the smallest plan whose output error is within a limit: as predicted, as measured, and on rare inputs. */

import { sumOf } from "../../../support/collections.js";
import type { Option } from "../choice.js";
import type { Tried } from "./written.js";

const MOST_TRIES = 6;
/** After a miss the next try aims at this share of the damage that would fit. */
const AIM = 0.9;
/** A plan that measures this share of the limit ends the search. */
const NEAR = 0.8;
/** A uniform cast that measures within the limit is taken unless the other calls predict more than this many times it. */
const DOUBTFUL_FROM = 1.25;
/** How far over the limit one input in a hundred may be. */
const RARE_OVER_LIMIT = 1.5;
/** The 99% prediction bound from four calls under two casts: Student's t for 6 degrees, 3.14, times √(1 + 1/4). */
const DEVIATIONS = 3.5;
/** An error that happens to be near zero says nothing of the large ones. */
const LEAST_SHARE_OF_WORST = 0.1;

/** What some damage does to the outputs, going by how the uniform packed casts measured. */
export class Forecast {
  /** Of the predicted error, for one input in a hundred. Zero if unknown. */
  readonly rareMultiple: number;

  /** `floor` is what the model's own type does to its outputs. */
  constructor(
    readonly floor: number,
    readonly packed: Tried[],
  ) {
    const parts = packed.flatMap(({ byPart }) => [...byPart.keys()]);
    this.rareMultiple = Math.max(0, ...parts.map((part) => this.rareMultipleIn(part)));
  }

  /** Independent errors add as squares. */
  error(damage: number): number {
    return Math.sqrt(damage + this.floor ** 2);
  }

  rareError(damage: number): number {
    return this.error(this.rareMultiple ** 2 * damage);
  }

  /**
   * Takes the calls' errors as log-normal. A language model's is much the same on any text. A classifier's is a hundred
   * times as large on an input that it is unsure of, which the worst of four calls may miss.
   */
  private rareMultipleIn(part: number): number {
    const logs = this.packed.flatMap(({ byPart, damage }) => {
      const errors = byPart[part] ?? [];
      const least = LEAST_SHARE_OF_WORST * Math.max(...errors);
      if (errors.length < 2 || least === 0 || this.error(damage) === 0) return [];
      return [errors.map((error) => Math.log(Math.max(error, least) / this.error(damage)))];
    });
    if (logs.length === 0) return 0;
    const meanOf = (values: number[]): number => sumOf(values, (value) => value) / values.length;
    const squares = sumOf(logs, (own) => sumOf(own, (log) => (log - meanOf(own)) ** 2));
    const deviation = Math.sqrt(squares / sumOf(logs, ({ length }) => length - 1));
    return Math.exp(meanOf(logs.flat()) + DEVIATIONS * deviation);
  }
}

/** If no plan is within the limit, it gives the widest. */
export async function search(
  frontier: readonly Option[],
  limit: number,
  floor: number,
  tryAt: (point: Option) => Promise<Tried>,
): Promise<Tried> {
  const last = frontier.length - 1;
  const firstWithin = (damage: number): number => {
    const place = frontier.findIndex((point) => point.damage <= damage);
    return place < 0 ? last : place;
  };
  let place = firstWithin(limit ** 2 - floor ** 2);
  let tooSmall = place - 1;
  let best: { place: number; tried: Tried } | undefined;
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

/** `keepsMargin` if rare inputs ruled out a smaller plan that was predicted to be within the limit. */
export async function smallestWithin(
  limit: number,
  frontier: Option[],
  forecast: Forecast,
  tryAt: (point: Option) => Promise<Tried>,
): Promise<{ tried: Tried; keepsMargin: boolean }> {
  const isSafe = ({ damage }: Option): boolean => forecast.rareError(damage) <= RARE_OVER_LIMIT * limit;
  const isWithin = ({ error }: Tried): boolean => error !== null && error <= limit;
  const safe = frontier.filter((point) => isSafe(point) || point === frontier.at(-1));
  const keepsMargin = frontier.some(({ bytes, damage }) => bytes < safe[0].bytes && forecast.error(damage) <= limit);
  const found = await search(safe, limit, forecast.floor, tryAt);
  const sound = forecast.packed.filter(
    (other) => isWithin(other) && isSafe(other) && forecast.error(other.damage) <= DOUBTFUL_FROM * limit,
  );
  return { tried: sound.find(({ bytes }) => bytes < found.bytes || !isWithin(found)) ?? found, keepsMargin };
}
