/** The error that has built up along a model, in each recipe. Its places are percentages, so it needs no script. */

import { RECIPES } from "../../../numerics/recipes.js";
import type { TriedRecipe } from "../../../report/trial/schema.js";
import { errorText, nameText } from "../../../report/trial/wording.js";
import { greatest } from "../../../support/collections.js";
import { clipped } from "../../../support/text.js";
import { tag } from "../../html.js";
import { escapeMarkup } from "../../markup.js";

const TOP = 26;
const BOTTOM = 206;
/** Powers of ten. Errors beyond them are drawn at the edge. */
const RANGE = { lowest: -6, highest: 2 };
/** What a phone has room for. */
const LONGEST_LABEL = 18;

type Layer = TriedRecipe["along"][number];

function classOf({ id }: TriedRecipe): string {
  return `series ${id === "fp8" ? id : RECIPES[id].format} ${RECIPES[id].style}`;
}

function text(x: string, y: number, content: string, anchor: string, className = ""): string {
  return `<text x="${x}" y="${y}" text-anchor="${anchor}" class="${className}">${escapeMarkup(content)}</text>`;
}

function layerError({ error }: Layer): string {
  return error === null ? "NaN or Inf" : errorText(error);
}

/** The layer that first gives NaN or Inf, or else adds most to the error. */
function steepest(along: Layer[]): number {
  const gain = (place: number): number => (along[place].error ?? Infinity) - (along[place - 1]?.error ?? 0);
  return greatest([...along.keys()], gain);
}

function legend(recipes: TriedRecipe[]): string {
  const entries = recipes.map(
    (recipe) =>
      `<span><svg width="24" height="12" aria-hidden="true" class="${classOf(recipe)}"><line x1="0" x2="24" y1="6" y2="6"/></svg>${RECIPES[recipe.id].label}</span>`,
  );
  return `<div class="legend">${entries.join("")}</div>`;
}

export function alongChart(all: TriedRecipe[]): string {
  const recipes = all.filter(({ along }) => along.length > 1 && along.some(({ error }) => error !== 0));
  if (recipes.length === 0) return "";
  const layers = greatest(recipes, ({ along }) => along.length).along;
  const powers = recipes.flatMap(({ along }) => along.flatMap(({ error }) => (error ? Math.log10(error) : [])));
  const high = Math.min(Math.ceil(Math.max(...powers, RANGE.lowest + 1)), RANGE.highest);
  const low = Math.min(Math.max(Math.floor(Math.min(...powers)), RANGE.lowest), high - 1);
  const x = (place: number): string => `${(((place + 0.5) * 100) / layers.length).toFixed(2)}%`;
  const y = (error: number | null): number => {
    const power = Math.min(Math.max(Math.log10(error ?? Infinity), low), high);
    return Math.round(BOTTOM - ((power - low) / (high - low)) * (BOTTOM - TOP));
  };

  const grid = Array.from({ length: high - low + 1 }, (_, index) => 10 ** (low + index)).map(
    (error) =>
      `<line class="grid" x1="0" x2="100%" y1="${y(error)}" y2="${y(error)}"/>${text("-6", y(error) + 4, `${Number((error * 100).toPrecision(1))}%`, "end")}`,
  );
  const series = recipes.map((recipe) => {
    const marks = recipe.along.map((layer, place) => {
      const before = recipe.along[place - 1];
      const link = before
        ? `<line x1="${x(place - 1)}" y1="${y(before.error)}" x2="${x(place)}" y2="${y(layer.error)}"/>`
        : "";
      const tip = tag("title", `${RECIPES[recipe.id].label}, ${nameText(layer.name)}: ${layerError(layer)}`);
      return `${link}<circle cx="${x(place)}" cy="${y(layer.error)}" r="2.5">${tip}</circle>`;
    });
    return `<g class="${classOf(recipe)}">${marks.join("")}</g>`;
  });
  const worst = greatest(recipes, ({ along }) => along[along.length - 1].error ?? Infinity);
  const place = steepest(worst.along);
  const layer = worst.along[place];
  const isLate = place >= layers.length / 2;
  const change = layer.error === null ? "first gives NaN or Inf" : `gains most, to ${layerError(layer)},`;
  const caption = `The relative L2 error of each layer's output, in the order in which they ran. ${RECIPES[worst.id].label} ${change} in ${nameText(layer.name)}.`;
  const labels = [
    `<line class="pointer" x1="${x(place)}" x2="${x(place)}" y1="18" y2="${BOTTOM}"/>`,
    text(x(place), 13, clipped(layer.name, 2 * LONGEST_LABEL), isLate ? "end" : "start", "strong"),
    text("0", BOTTOM + 18, clipped(layers[0].name, LONGEST_LABEL), "start"),
    text("100%", BOTTOM + 18, clipped(layers[layers.length - 1].name, LONGEST_LABEL), "end"),
  ];
  return `<h3>Along the model</h3>${tag("p", caption, "note")}<div class="along">
<svg width="100%" height="${BOTTOM + 24}" role="img" aria-label="${escapeMarkup(caption)}">${[...grid, ...labels, ...series].join("")}</svg></div>${legend(recipes)}`;
}
