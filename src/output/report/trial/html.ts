/** A trial's part of the page. */

import { RECIPES } from "../../../numerics/recipes.js";
import type { TriedModule, TriedRecipe } from "../../../report/trial/schema.js";
import type { TrialAssessment } from "../../../report/trial/trial.js";
import { errorText, nameText } from "../../../report/trial/wording.js";
import { greatest } from "../../../support/collections.js";
import { folded, listingSection, paragraphs, pasteMarkup, section, table, tag } from "../../html.js";
import type { View } from "../../view.js";
import { chartMarkup } from "../html/charts.js";
import { aloneText, sourceText } from "./causes.js";

const SERIES_TONES = { tf32: "plain", fp16: "good", bf16: "warning" };

/** The error that has built up along the model, in each recipe. */
function alongChart(all: TriedRecipe[]): string {
  const recipes = all.filter(({ along }) => along.length > 1 && along.some(({ error }) => error !== 0));
  if (recipes.length === 0) return "";
  const { id, along } = greatest(recipes, ({ along }) => along[along.length - 1].error ?? Infinity);
  // The layer that first gives NaN or Inf, or else adds most. The one before it may be a side branch, such as a pooler.
  const errors = along.map(({ error }) => error ?? Number.MAX_VALUE);
  const place = greatest([...errors.keys()], (at) => errors[at] - Math.max(0, ...errors.slice(0, at)));
  const { name, error } = along[place];
  const change = error === null ? "first gives NaN or Inf" : `gains most, to ${errorText(error)},`;
  const caption = `The relative L2 error of each layer's output, in the order in which they ran. ${RECIPES[id].label} ${change} in ${nameText(name)}.`;
  const series = recipes.map(({ id, along }) => {
    const { label, format, style } = RECIPES[id];
    const layers = along.map((layer) => ({ name: nameText(layer.name), error: layer.error, text: aloneText(layer) }));
    return { label, className: `${id === "fp8" ? "bad" : SERIES_TONES[format]} ${style}`, layers };
  });
  const chart = chartMarkup({ kind: "along", series, mark: { place, name: nameText(name), caption } });
  return tag("h3", "Along the model") + tag("p", caption, "note") + chart;
}

function sourcesTable(recipes: TriedRecipe[]): string {
  const rows = recipes.flatMap(({ id, blame }) =>
    blame.map((source) => [RECIPES[id].label, sourceText(source), aloneText(source)]),
  );
  return folded("Every source", table("Sources", { headings: ["Recipe", "Source", "Error alone"], rows }));
}

function barNote(recipes: TriedRecipe[], limit: number): string {
  const avoidable = recipes.flatMap(({ faults }) => faults).find(({ code }) => code === "avoidable");
  const lower = avoidable ? `, or ${errorText(avoidable.allowed)} for an error that is avoidable` : "";
  const dot = recipes.some(({ fix }) => fix) ? " A dot is the error with the fix." : "";
  return `A bar is the output error on a log scale, and the line is the limit: ${errorText(limit, 6)}${lower}.${dot}`;
}

export function trialMarkup(view: View & { modules: TriedModule[] }, trial: TrialAssessment): string {
  const { modules, listings, remarks, pastes = [], morePastes = [] } = view;
  const tables = modules.map(({ recipes }, index) => {
    const listing = { ...listings[index], title: listings[index].title ?? "Recipes" };
    const note = barNote(recipes, trial.limits.error);
    return listingSection(`recipes-${index}`, listing, note, sourcesTable(recipes) + alongChart(recipes));
  });
  const code =
    pastes.map(pasteMarkup).join("") + folded("The other recipes' fixes", morePastes.map(pasteMarkup).join(""));
  return tables.join("") + paragraphs(remarks) + section("paste", "What to paste", undefined, code);
}
