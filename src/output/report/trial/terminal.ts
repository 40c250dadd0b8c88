/** A trial's part of the terminal's report. */

import type { TriedRecipe } from "../../../report/trial/schema.js";
import { printable } from "../../../support/text.js";
import { type Style, table, wrapped } from "../../terminal/layout.js";
import type { Paste } from "./paste.js";
import { VERDICT_COLUMN } from "./table.js";
import type { ModuleView, TrialView } from "./view.js";

const COLOURS = { holds: "green", degraded: "yellow", breaks: "red" } as const satisfies Record<
  TriedRecipe["verdict"],
  string
>;

function sentences(texts: string[], { width }: Style): string[] {
  return texts.flatMap((text) => wrapped(printable(text), width));
}

function tableLines({ name, headings, rows }: ModuleView, style: Style): string[] {
  const { paint, width } = style;
  const body = rows.map(({ label, cells, recipe }) => [
    label,
    ...(recipe ? cells.with(VERDICT_COLUMN, paint[COLOURS[recipe.verdict]](recipe.verdict)) : cells),
  ]);
  return [...(name ? wrapped(name, width).map(paint.bold) : []), ...table(["Recipe", ...headings], body, style)];
}

/** Python minds its indentation and its line breaks, so the code gets none of ours. */
function pasteLines({ caption, code }: Paste, style: Style): string[] {
  return [...sentences([caption], style), "", ...code.split("\n")];
}

/** `afterTable` is what the answer had no room for. */
export function trialSections(view: TrialView, afterTable: string[], style: Style): string[][] {
  const { modules, remarks, pastes, morePastes } = view;
  const more = morePastes.length > 0 && !style.all ? ["--all prints the fixes of the other recipes."] : [];
  return [
    ...modules.flatMap((module) => [tableLines(module, style), sentences(module.causes, style)]),
    [...afterTable, ...sentences(remarks, style)],
    ...(style.all ? [...pastes, ...morePastes] : pastes).map((paste) => pasteLines(paste, style)),
    sentences([[...view.grounds, ...more].join(" ")].filter(Boolean), style).map(style.paint.dim),
  ];
}
