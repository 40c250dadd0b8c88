/** The options that name recipes, and what the Python side is told of them. */

import { type Cast, castNames, DEFAULT_CASTS, parseCast } from "../numerics/casts.js";
import { DEFAULT_RECIPES, isRecipeId, RECIPE_IDS, RECIPES } from "../numerics/recipes.js";
import type { ReplaySettings } from "../program/run.js";
import type { Judging } from "../report/assemble.js";
import { outputLimits } from "../report/trial/limits.js";
import { recipesFor } from "../report/trial/selecting.js";
import { InputError } from "../support/errors.js";
import { didYouMean } from "../support/suggestions.js";
import { quoted } from "../support/text.js";
import { castsOf, type Options } from "./common.js";

function formatName(typed: string): string {
  const name = typed.trim().toLowerCase();
  if (isRecipeId(name)) return name;
  try {
    return parseCast(name).id;
  } catch (error) {
    const hint = name.includes(":") && didYouMean(name, RECIPE_IDS);
    throw hint ? new InputError(`unknown recipe ${quoted(typed)}.${hint}`) : error;
  }
}

/** Each is a recipe's id or a cast's. */
export function formatNames(formats: string | readonly string[]): string[] {
  return castNames(formats).map(formatName);
}

/** A trial's recording is measured in the formats of its recipes. */
export function rangeCastsOf(options: Options, defaults: readonly string[] = DEFAULT_CASTS): Cast[] {
  const names = formatNames(options.formats ?? defaults);
  return castsOf({ ...options, formats: names.map((name) => (isRecipeId(name) ? RECIPES[name].format : name)) });
}

/** `judging` is that of `settingsOf`, so that the replays are made for the limits that will judge them. */
export function replaySettingsOf({ trial: { formats, maxOutputError } }: Judging): ReplaySettings {
  const selected = formats?.flatMap(recipesFor) ?? DEFAULT_RECIPES;
  return { recipes: RECIPE_IDS.filter((id) => selected.includes(id)), limits: outputLimits(maxOutputError) };
}
