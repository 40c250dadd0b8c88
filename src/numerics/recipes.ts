/** The ways to run a model in less than FP32, which `trial` replays. */

export const RECIPE_IDS = ["tf32", "fp16:autocast", "fp16:whole", "bf16:autocast", "bf16:whole", "fp8"] as const;
export type RecipeId = (typeof RECIPE_IDS)[number];

export interface Recipe {
  label: string;
  /** The format whose range its results must keep to. */
  format: "tf32" | "fp16" | "bf16";
  style: "tf32" | "autocast" | "whole" | "fp8";
}

export const RECIPES: Record<RecipeId, Recipe> = {
  tf32: { label: "TF32", format: "tf32", style: "tf32" },
  "fp16:autocast": { label: "FP16 autocast", format: "fp16", style: "autocast" },
  "fp16:whole": { label: "FP16 whole", format: "fp16", style: "whole" },
  "bf16:autocast": { label: "BF16 autocast", format: "bf16", style: "autocast" },
  "bf16:whole": { label: "BF16 whole", format: "bf16", style: "whole" },
  fp8: { label: "FP8", format: "bf16", style: "fp8" },
};

export const DEFAULT_RECIPES: readonly RecipeId[] = RECIPE_IDS.filter((id) => id !== "fp8");

export function isRecipeId(name: string): name is RecipeId {
  return Object.hasOwn(RECIPES, name);
}

/** "fp16" stands for both of its recipes. Empty for a name that is neither a recipe nor a format with some. */
export function recipesNamed(name: string): RecipeId[] {
  return isRecipeId(name) ? [name] : DEFAULT_RECIPES.filter((id) => RECIPES[id].format === name);
}
