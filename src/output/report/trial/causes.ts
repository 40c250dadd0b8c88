/** Why a recipe does not hold, and where its error comes from. */

import type { Source } from "../../../read/recording/replay.js";
import { isOfTheOutput } from "../../../report/trial/modules.js";
import type { Fault, TriedModule, TriedRecipe } from "../../../report/trial/schema.js";
import { errorText, nameText, recipeLabels } from "../../../report/trial/wording.js";
import { groupBy } from "../../../support/collections.js";
import { figure, listed } from "../../../support/text.js";

/** Errors add in squares, so a source with this much of the error leaves under half as much to all the rest. */
const NEARLY_ALL = 0.9;
/** Values whose mean is this many times their spread lose most of their bits to the mean. */
const FAR_FROM_ZERO = 4;
/** From here on BF16 has no bit left for a fraction. */
const LARGE = 128;

export function sourceText({ kind, name, site }: Source): string {
  if (kind === "input") return `the input ${nameText(name.replace(/^input:/, ""))}`;
  return `${kind === "weight" ? "the weight " : ""}${nameText(name)}${site ? ` (${nameText(site)})` : ""}`;
}

export function aloneText({ error }: Pick<Source, "error">): string {
  return error === null ? "NaN or Inf" : errorText(error);
}

function valuesClause({ kind, values }: Source): string {
  const whose = `, whose ${kind === "operation" ? "results" : "values"}`;
  if (!values) return "";
  if (Math.abs(values.mean) > FAR_FROM_ZERO * values.std) return `${whose} lie near ${figure(values.mean)}`;
  return values.amax >= LARGE ? `${whose} reach about ${figure(Number(values.amax.toPrecision(2)))}` : "";
}

function blameClause({ blame, spread, error, fix }: TriedRecipe): string | undefined {
  const [first] = blame;
  if (spread && fix) return "the error has many small sources";
  if (spread) return "the error is spread over the whole model, so no small part can be kept in FP32 to mend it";
  if (!first) return undefined;
  if (first.error === null && error !== null)
    return `the code clamps an overflow in ${sourceText(first)}${valuesClause(first)}`;
  if (blame.length === 1 || (error !== null && (first.error ?? 0) >= NEARLY_ALL * error)) {
    const isAll = error === null || (first.error ?? Infinity) >= NEARLY_ALL * error;
    const amount = isAll ? "nearly all of the error is" : "the largest source of error is";
    return `${amount} the rounding of ${sourceText(first)}${valuesClause(first)}`;
  }
  return `the error comes from ${listed(blame.map(sourceText))}, which alone give ${listed(blame.map(aloneText))}`;
}

function outputClause(recipe: TriedRecipe, fault: Fault | undefined): string | undefined {
  if (fault?.code === "raised") return `${fault.message}${fault.site ? ` (${nameText(fault.site)})` : ""}`;
  if (fault?.code !== "non-finite") return blameClause(recipe) ?? fault?.message;
  const breaking = recipe.blame.filter(({ error }) => error === null);
  const sources = breaking.length > 0 ? breaking : recipe.blame;
  if (sources.length === 0) return fault.message;
  return `${fault.message}, from ${listed(sources.map(sourceText))}${valuesClause(sources[sources.length - 1])}`;
}

function clausesOf(recipe: TriedRecipe, all: boolean): string[] {
  const fault = recipe.faults.find(isOfTheOutput);
  const ofOutput = fault || (all && recipe.blame.length > 0) ? outputClause(recipe, fault) : undefined;
  // The worst is first, and enough: they all have the same way out.
  const ofTraining = recipe.faults
    .filter((other) => other !== fault)
    .slice(0, 1)
    .map(({ message }) => message);
  return ofOutput ? [ofOutput, ...ofTraining] : ofTraining;
}

/** Recipes with the same cause share a sentence. With `all`, those that hold have their sources told too. */
export function causesOf({ recipes }: TriedModule, all: boolean): string[] {
  const clauses = recipes.flatMap((recipe) => clausesOf(recipe, all).map((clause) => ({ id: recipe.id, clause })));
  const sentences = [...groupBy(clauses, ({ clause }) => clause)].map(
    ([clause, alike]) => `In ${listed(recipeLabels(alike.map(({ id }) => id)), 6)}, ${clause}.`,
  );
  const avoidable = recipes.filter(({ faults }) => faults.some(({ code }) => code === "avoidable"));
  if (avoidable.length === 0) return sentences;
  const labels = listed(recipeLabels(avoidable.map(({ id }) => id)), 6);
  return [...sentences, `In ${labels} the error is under the limit, but counts because it is avoidable.`];
}
