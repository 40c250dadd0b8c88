/** Which of a trial's recipes are judged, and by what limits. */

import { isRecipeId, RECIPE_IDS, RECIPES, type RecipeId, recipesNamed } from "../../numerics/recipes.js";
import type { TriedCall } from "../../read/recording/replay.js";
import { InputError } from "../../support/errors.js";
import { quoted } from "../../support/text.js";
import type { Run } from "../recording/schema.js";

export interface TrialSettings {
  /** What `-f` or the config names: recipes, or formats. Without any, all that were replayed are judged. */
  formats?: readonly string[];
  /** In place of the default rules. The gate has its own, since a saved report's limit judges but does not gate. */
  maxOutputError?: number;
  /** Whether the limit is from a flag. A config may hold one for its trials, and serve other inputs too. */
  isNeeded?: boolean;
}

/** What an output may lose. The Python side is given the same limits, to know where to look for a fix. */
export interface OutputLimits {
  error: number;
  /** For integers, and outputs whose shape differs: a near tie may flip them. */
  discrete: number;
  /** Sources are sought for an error over this. */
  blame: number;
  /** An error over `error` is a fault if a fix that keeps under `weightShare` wide divides it by `gain`. */
  avoidable: { error: number; weightShare: number; gain: number } | null;
}

/** An error under this is nothing to explain, to avoid, or to hold against a baseline. */
export const NOTABLE_ERROR = 0.01;
const MOST_ERROR = 0.1;
const MOST_DIFFERING = 0.5;

/** A limit that the user gives takes the place of both default rules. */
export function outputLimits(given?: number): OutputLimits {
  const error = given ?? MOST_ERROR;
  const avoidable = given === undefined ? { error: NOTABLE_ERROR, weightShare: 0.05, gain: 5 } : null;
  return { error, discrete: Math.max(MOST_DIFFERING, error), blame: Math.min(NOTABLE_ERROR, error), avoidable };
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
export function refuseTrialSettings({ formats, isNeeded }: TrialSettings): void {
  if (isNeeded)
    throw new InputError(
      "--max-output-error needs replays, and only a trial has any.\nRun: precision-scan trial -- python train.py",
    );
  const recipe = formats?.filter(isRecipeId).find((id) => id !== "tf32");
  if (!recipe) return;
  const instead = recipe === "fp8" ? "Choose fp8-e4m3 or fp8-e5m2" : `Choose ${RECIPES[recipe].format}`;
  throw new InputError(
    `${recipe} is a recipe, which only a trial has figures for.\n${instead}. Or run: precision-scan trial -f ${recipe} -- python train.py`,
  );
}
