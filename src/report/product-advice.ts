/** Which tensor-core recipe to use. */
import type { Recipe } from "../hardware/tensor-core.js";
import type { ProductFigures } from "../measure/product.js";
import { unitRoundoff } from "../numerics/casts.js";
import { headroom } from "../numerics/rounder.js";
import type { MatmulResult } from "./results.js";

/** A suggested scale leaves X this many octaves below overflow, for the sum to grow in. */
const SPARE_OCTAVES = 8;

/** Narrower operands come first, and then a narrower accumulator. */
function costOf({ cast, acc16 }: Recipe): number {
  return cast.bitsPerValue - Number(acc16);
}

/** `peak` is X's largest magnitude. */
export function adviseOnProduct(
  recipes: readonly Recipe[],
  figures: Record<string, ProductFigures>,
  budget: number,
  { peak, scale }: { peak: number; scale: number },
): MatmulResult["advice"] {
  const errorOf = ({ id }: Recipe): number => figures[id].error?.l2 ?? Infinity;
  const [best] = recipes
    .filter((recipe) => errorOf(recipe) <= budget)
    .sort((left, right) => costOf(left) - costOf(right) || errorOf(left) - errorOf(right));
  const half = recipes.find(
    ({ id, cast }) => cast.name === "fp16" && (figures[id].error?.operands ?? 0) > 2 * unitRoundoff(cast),
  );
  const log2Scale = half && peak > 0 ? headroom(peak, half.cast) - SPARE_OCTAVES : -Infinity;
  const helps = half !== undefined && peak * scale < 1 && log2Scale > Math.log2(scale);
  return { budget, recommended: best ? { cast: best.id } : null, suggestedLog2Scale: helps ? log2Scale : null };
}
