/** Which tensor-core recipe to use. */

import { unitRoundoff } from "../../numerics/casts.js";
import { headroom } from "../../numerics/rounder.js";
import type { ProductStats } from "./product.js";
import type { Recipe } from "./recipes.js";

/** A suggested scale leaves X, and Y if it is summed in FP16, this many octaves below overflow. */
const SPARE_OCTAVES = 8;
/** Half of FP16's range, which leaves room for the sum's own rounding. */
const SAFE_SUM = 2 ** 15;

export interface Advice {
  budget: number;
  recommended: { cast: string } | null;
  suggestedLog2Scale: number | null;
  /** The casts that miss the budget more through their sums than through their operands. */
  failByAccumulation: string[];
  /** The casts that are within the budget on a sample, but whose FP16 sums could overflow in another row. */
  mayOverflow: string[];
}

/** Of the unscaled X, and the largest magnitude seen in the exact Y. */
interface Sizes {
  amax: number;
  rms: number;
  outputAmax: number;
  /** The most that a sum could reach in a row that was not computed, or 0. */
  unseenBound: number;
  scale: number;
}

/** Narrower operands come first, and then a narrower accumulator. */
function costOf({ cast, acc16, fast }: Recipe): number {
  return cast.format.storageBits - Number(acc16 || fast);
}

function failsByAccumulation({ error, overflow, accumulatorOverflow }: ProductStats, budget: number): boolean {
  if (!error) return accumulatorOverflow === overflow;
  return error.l2 > budget && error.accumulation > error.operands;
}

export function advise(recipes: Recipe[], stats: Record<string, ProductStats>, budget: number, sizes: Sizes): Advice {
  const { amax, rms, outputAmax, unseenBound, scale } = sizes;
  const errorOf = ({ id }: Recipe): number => stats[id].error?.l2 ?? Infinity;
  const within = recipes.filter((recipe) => errorOf(recipe) <= budget);
  const mayOverflow = within.filter(({ acc16 }) => acc16 && unseenBound * scale > SAFE_SUM);
  const [best] = within
    .filter((recipe) => !mayOverflow.includes(recipe))
    .sort((left, right) => costOf(left) - costOf(right) || errorOf(left) - errorOf(right));
  const half = recipes.find(
    ({ id, cast }) => cast.name === "fp16" && (stats[id].error?.operands ?? 0) > 2 * unitRoundoff(cast),
  );
  const limiting = Math.max(amax, recipes.some(({ acc16 }) => acc16) ? outputAmax : 0);
  const log2Scale = half && amax > 0 ? headroom(limiting, half.cast) - SPARE_OCTAVES : -Infinity;
  // A scale on X does nothing for a W that is too small.
  const helps = half !== undefined && rms * scale < half.cast.format.minNormal && log2Scale > Math.log2(scale);
  return {
    budget,
    recommended: best ? { cast: best.id } : null,
    suggestedLog2Scale: helps ? log2Scale : null,
    failByAccumulation: recipes.map(({ id }) => id).filter((id) => failsByAccumulation(stats[id], budget)),
    mayOverflow: mayOverflow.map(({ id }) => id),
  };
}
