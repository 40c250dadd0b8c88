/** A trial's part of the page. */

import { readFileSync } from "node:fs";
import { RECIPES } from "../../../numerics/recipes.js";
import { outputLimits } from "../../../report/trial/limits.js";
import { isOfTheOutput } from "../../../report/trial/modules.js";
import type { Trial, TriedRecipe } from "../../../report/trial/schema.js";
import { errorText } from "../../../report/trial/wording.js";
import { builtFile } from "../../../support/package.js";
import { folded, list, table, tag } from "../../html.js";
import { escapeMarkup } from "../../markup.js";
import { alongChart } from "./along-chart.js";
import { aloneText, sourceText } from "./causes.js";
import type { Paste } from "./paste.js";
import { VERDICT_COLUMN } from "./table.js";
import type { ModuleView, TrialView } from "./view.js";

/** A bar runs over these powers of ten. */
const BAR = { lowest: -5, highest: 0 };
const VERDICT_CLASSES = { holds: "fits", degraded: "degraded", breaks: "overflow" };

export function trialStyle(): string {
  return readFileSync(builtFile("trial.css"), "utf8");
}

export function trialScript(): string {
  return `<script>${readFileSync(builtFile("trial.js"), "utf8")}</script>`;
}

function barPlace(error: number | null): string {
  const share = (Math.log10(error ?? Infinity) - BAR.lowest) / (BAR.highest - BAR.lowest);
  return `${Math.round(Math.min(Math.max(share, 0), 1) * 100)}%`;
}

/** An avoidable error is held to a lower limit than the rest. */
function bar({ error, fix, faults }: TriedRecipe, limit: number): string {
  const fault = faults.find(isOfTheOutput);
  if (error === null && !fault) return "";
  const places = `--error: ${barPlace(error ?? fault?.found ?? null)}; --budget: ${barPlace(fault?.allowed || limit)}`;
  const mended = fix ? `<i style="left: ${barPlace(fix.error)}"></i>` : "";
  return `<span class="meter${fault ? " over" : ""}" style="${places}">${mended}</span>`;
}

function recipesTable({ headings, rows }: ModuleView, trial: Trial, limit: number): string {
  const body = rows.map(({ label, cells, recipe }) => {
    const texts = cells.map(escapeMarkup);
    if (!recipe) return [label, ...texts, ""];
    const badge = recipe.id === trial.recommended ? ` ${tag("small", "advised", "badge")}` : "";
    const verdict = tag("span", recipe.verdict, `verdict ${VERDICT_CLASSES[recipe.verdict]}`);
    return [label + badge, ...texts.with(VERDICT_COLUMN, verdict), bar(recipe, limit)];
  });
  return table("Recipes", ["Recipe", ...headings, "Against the limit"], body);
}

function sourcesTable({ module }: ModuleView): string {
  const rows = module.recipes.flatMap(({ id, blame }) =>
    blame.map((source) => [RECIPES[id].label, escapeMarkup(sourceText(source)), escapeMarkup(aloneText(source))]),
  );
  return rows.length > 0 ? folded("Every source", table("Sources", ["Recipe", "Source", "Error alone"], rows)) : "";
}

function barNote({ module: { recipes } }: ModuleView, limit: number): string {
  const avoidable = recipes.flatMap(({ faults }) => faults).find(({ code }) => code === "avoidable");
  const lower = avoidable ? `, or ${errorText(avoidable.allowed)} for an error that is avoidable` : "";
  const dot = recipes.some(({ fix }) => fix) ? " A dot is the error with the fix." : "";
  return `A bar is the output error on a log scale, and the line is the limit: ${errorText(limit, 6)}${lower}.${dot}`;
}

function moduleSection(view: ModuleView, trial: Trial): string {
  const { error: limit } = outputLimits(trial.maxOutputError);
  return `<section class="trial">${tag("h2", view.name ?? "Recipes")}${tag("p", barNote(view, limit), "note")}
${recipesTable(view, trial, limit)}${list(view.causes)}${sourcesTable(view)}${alongChart(view.module.recipes)}</section>`;
}

function pasteBlock({ caption, code }: Paste): string {
  const lines = code.split("\n").map(escapeMarkup).join("\n");
  return `${tag("p", caption)}<div class="paste"><button type="button" hidden>Copy</button><pre>${lines}\n</pre></div>`;
}

export function trialMarkup({ modules, remarks, pastes, morePastes, grounds }: TrialView, trial: Trial): string {
  const more = morePastes.length > 0 ? folded("The other recipes' fixes", morePastes.map(pasteBlock).join("")) : "";
  const code = pastes.map(pasteBlock).join("") + more;
  return `${modules.map((module) => moduleSection(module, trial)).join("\n")}
${remarks.map((remark) => tag("p", remark)).join("")}${code && `<section id="paste"><h2>What to paste</h2>${code}</section>`}
${tag("p", grounds.join(" "), "note")}`;
}
