import type { Cast } from "../numerics/casts.js";

/** What to find out about every tensor. Plain data, so that it crosses threads. */
export interface Job {
  casts: Cast[];
  /** The loss scale: every value is multiplied by it before a cast, and divided by it after. */
  scale: number;
}
