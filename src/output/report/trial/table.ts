/** A module's table of recipes. A column that would say nothing is left out. */

import { RECIPES } from "../../../numerics/recipes.js";
import { isOfTheOutput } from "../../../report/trial/modules.js";
import type { TriedModule, TriedRecipe } from "../../../report/trial/schema.js";
import type { TrialAssessment } from "../../../report/trial/trial.js";
import { errorText } from "../../../report/trial/wording.js";
import { byteSize } from "../../../support/text.js";
import type { Cell, Table } from "../../view.js";

const TONES = { holds: "good", degraded: "warning", breaks: "bad" } as const;
/** A bar runs over this many powers of ten, up to an error of 1. */
const BAR_DECADES = 5;

function shareCell(share: number | null | undefined): string {
  return share === null || share === undefined ? "" : errorText(share);
}

function errorCell({ error, faults }: TriedRecipe): string {
  if (error !== null) return errorText(error);
  const code = faults.find(isOfTheOutput)?.code;
  if (code === "raised") return "raises";
  return code === "non-finite" ? "NaN or Inf" : "Inf in a step";
}

const COLUMNS: [heading: string, cell: (recipe: TriedRecipe) => Cell][] = [
  ["Output error", errorCell],
  ["Verdict", ({ verdict }) => ({ text: verdict, tone: TONES[verdict] })],
  ["With the fix", ({ fix }) => shareCell(fix?.error)],
  ["Integers", ({ integersDiffer }) => (integersDiffer ? `${errorText(integersDiffer)} differ` : "")],
  ["Gradients", ({ gradientError }) => shareCell(gradientError)],
  ["Updates lost", ({ lostUpdates }) => shareCell(lostUpdates)],
];

function costCells(cost: TriedRecipe["cost"]): string[] {
  if (!cost) return ["", ""];
  const { seconds, peakBytes } = cost;
  const time = seconds < 1 ? `${Number((seconds * 1000).toPrecision(3))} ms` : `${seconds.toFixed(2)} s`;
  return [time, byteSize(peakBytes)];
}

/** Only the page draws it. An avoidable error is held to a lower limit than the rest. */
function bar({ error, fix, faults }: TriedRecipe, limit: number): Cell {
  const fault = faults.find(isOfTheOutput);
  if (error === null && !fault) return "";
  const placeOf = (share: number | null | undefined): number => 1 + Math.log10(share ?? Infinity) / BAR_DECADES;
  const meter = {
    error: placeOf(error ?? fault?.found),
    limit: placeOf(fault?.allowed || limit),
    withFix: fix ? placeOf(fix.error) : undefined,
  };
  return { text: "", tone: fault && "warning", meter };
}

export function recipeTable({ recipes, fp32 }: TriedModule, { recommended, limits }: TrialAssessment): Table {
  const columns = COLUMNS.filter(([, cell]) => recipes.some(cell));
  const rows = recipes.map((recipe) => [
    { text: RECIPES[recipe.id].label, isAdvised: recipe.id === recommended },
    ...columns.map(([, cell]) => cell(recipe)),
    ...(fp32 ? costCells(recipe.cost) : []),
    bar(recipe, limits.error),
  ]);
  if (fp32) rows.unshift(["FP32", ...columns.map(() => ""), ...costCells(fp32), ""]);
  const costs = fp32 ? ["Time", "Peak memory"] : [];
  return { headings: ["Recipe", ...columns.map(([heading]) => heading), ...costs, "Against the limit"], rows };
}
