/** Which of a trial's recipes are judged. */

import { isRecipeId, RECIPE_IDS, RECIPES, type RecipeId, recipesNamed } from "../../numerics/recipes.js";
import type { TriedCall } from "../../read/recording/replay.js";
import { InputError } from "../../support/errors.js";
import { printable, quoted } from "../../support/text.js";
import type { Run } from "../recording/schema.js";

export interface TrialSettings {
  /** What `-f` or the config names: recipes, or formats. Without any, all that were replayed are judged. */
  formats?: readonly string[];
  /** In place of the default rules. The gate has its own, since a saved report's limit judges but does not gate. */
  maxOutputError?: number;
  /** Whether the limit is from a flag. A config may hold one for its trials, and serve other inputs too. */
  isNeeded?: boolean;
}

export function callsOf(runs: readonly Run[] = []): TriedCall[] {
  return runs.flatMap(({ replays = [] }) => replays);
}

export function recipesFor(name: string): RecipeId[] {
  const ids = recipesNamed(name);
  if (ids.length > 0) return ids;
  throw new InputError(
    `${quoted(name)} is no recipe, so a trial cannot judge it.\nThe recipes are ${RECIPE_IDS.join(", ")}; fp16 or bf16 selects both of its own.`,
  );
}

/** For an input without replays. A recipe says how code runs, so no tensor can pass for it. */
export function refuseTrialSettings({ formats = [], isNeeded }: TrialSettings): void {
  if (isNeeded)
    throw new InputError(
      "--max-output-error needs replays, and only a trial has any.\nRun: precision-scan trial -- python train.py",
    );
  const recipe = formats.filter(isRecipeId).find((id) => id !== "tf32");
  if (!recipe) return;
  const instead = recipe === "fp8" ? "Choose fp8-e4m3 or fp8-e5m2" : `Choose ${RECIPES[recipe].format}`;
  throw new InputError(
    `${recipe} is a recipe, which only a trial has figures for.\n${instead}. Or run: precision-scan trial -f ${recipe} -- python train.py`,
  );
}

/** The runs, with the replays of the selected recipes alone. */
export function withSelectedRecipes(runs: Run[] | undefined, settings: TrialSettings): Run[] | undefined {
  const { formats } = settings;
  const calls = callsOf(runs);
  if (calls.length === 0) refuseTrialSettings(settings);
  if (calls.length === 0 || !formats) return runs;
  const replayed = new Set(calls.flatMap(({ recipes }) => recipes.map(({ id }) => id)));
  const lacking = formats.find((name) => !recipesFor(name).some((id) => replayed.has(id)));
  if (lacking && replayed.size > 0) {
    throw new InputError(
      `this trial has replays in ${[...replayed].join(", ")}, and none in ${printable(lacking)}.\nRun trial again with -f ${printable(lacking)}.`,
    );
  }
  const selected = new Set(formats.flatMap(recipesFor));
  const narrowed = <Call extends TriedCall>(call: Call): Call => ({
    ...call,
    recipes: call.recipes.filter(({ id }) => selected.has(id)),
  });
  return runs?.map((run) => (run.replays ? { ...run, replays: run.replays.map(narrowed) } : run));
}
