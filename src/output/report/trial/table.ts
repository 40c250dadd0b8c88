/** A module's table of recipes. A column that would say nothing is left out. */

import { RECIPES } from "../../../numerics/recipes.js";
import { isOfTheOutput } from "../../../report/trial/modules.js";
import type { TriedModule, TriedRecipe } from "../../../report/trial/schema.js";
import { errorText } from "../../../report/trial/wording.js";
import { byteSize } from "../../../support/text.js";

type Cost = TriedRecipe["cost"];

export interface RecipeTable {
  /** After the column that names the recipe. */
  headings: string[];
  rows: { label: string; cells: string[]; recipe?: TriedRecipe }[];
}

export const VERDICT_COLUMN = 1;

function shareCell(share: number | null | undefined): string {
  return share === null || share === undefined ? "" : errorText(share);
}

function errorCell({ error, faults }: TriedRecipe): string {
  if (error !== null) return errorText(error);
  const code = faults.find(isOfTheOutput)?.code;
  if (code === "raised") return "raises";
  return code === "non-finite" ? "NaN or Inf" : "Inf in a step";
}

function timeCell(cost: Cost): string {
  if (!cost) return "";
  return cost.seconds < 1 ? `${Number((cost.seconds * 1000).toPrecision(3))} ms` : `${cost.seconds.toFixed(2)} s`;
}

const COLUMNS: [heading: string, cell: (recipe: TriedRecipe) => string][] = [
  ["Output error", errorCell],
  ["Verdict", ({ verdict }) => verdict],
  ["With the fix", ({ fix }) => shareCell(fix?.error)],
  ["Integers", ({ integersDiffer }) => (integersDiffer ? `${errorText(integersDiffer)} differ` : "")],
  ["Gradients", ({ gradientError }) => shareCell(gradientError)],
  ["Updates lost", ({ lostUpdates }) => shareCell(lostUpdates)],
];

const COST_COLUMNS: [heading: string, cell: (cost: Cost) => string][] = [
  ["Time", timeCell],
  ["Peak memory", (cost) => (cost ? byteSize(cost.peakBytes) : "")],
];

export function recipeTable({ recipes, fp32 }: TriedModule): RecipeTable {
  const columns = COLUMNS.filter(([, cell]) => recipes.some(cell));
  const costs = fp32 ? COST_COLUMNS : [];
  const costCells = (cost: Cost): string[] => costs.map(([, cell]) => cell(cost));
  const rows: RecipeTable["rows"] = recipes.map((recipe) => ({
    label: RECIPES[recipe.id].label,
    cells: [...columns.map(([, cell]) => cell(recipe)), ...costCells(recipe.cost)],
    recipe,
  }));
  if (fp32) rows.unshift({ label: "FP32", cells: [...columns.map(() => ""), ...costCells(fp32)] });
  return { headings: [...columns, ...costs].map(([heading]) => heading), rows };
}
