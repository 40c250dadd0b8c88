/** The planned tensors by layer and kind, shaded by the damage that a value of each does. */

import { placeInStack } from "../../model/stacks.js";
import { castLabel } from "../../numerics/casts.js";
import { tag } from "../../output/html.js";
import { escapeMarkup } from "../../output/markup.js";
import { groupBy } from "../../support/collections.js";
import { counted, listed, percent } from "../../support/text.js";
import type { Plan, PlannedTensor } from "./schema.js";
import { countIn, narrowestDamage, plannedOf, sensitivityOf, shortName, staysWide, timesText } from "./shares.js";

/** A shade starts at each of these multiples of the average. */
const SHADES_FROM = [0, 0.25, 0.5, 1, 2, 4];
const MOST = { stacks: 12, layers: 200, kinds: 40 };
const OUTSIDE_LAYERS = "Outside the layers";

interface Cell {
  tensor: PlannedTensor;
  /** Absent outside the layers. */
  stack?: string;
  layer: string;
  kind: string;
}

function cellOf(tensor: PlannedTensor): Cell {
  const name = shortName(tensor);
  return { tensor, ...(placeInStack(name) ?? { layer: name, kind: "weight" }) };
}

function cellMarkup(cells: Cell[], plan: Plan, plannedCount: number): string {
  const tensors = cells.map(({ tensor }) => tensor);
  if (tensors.length === 0) return "<td></td>";
  const sensitivity = sensitivityOf(tensors, plannedCount);
  const shade = SHADES_FROM.findLastIndex((from) => sensitivity >= from);
  const casts = [...new Set(tensors.flatMap(({ cast }) => cast ?? []))];
  const isWide = tensors.some((tensor) => staysWide(tensor, plan));
  const subject = tensors.length > 1 ? counted(tensors.length, "tensor") : tensors[0].name;
  const choice = casts.length > 0 ? `, planned as ${listed(casts.map(castLabel))}` : "";
  const tip = `${subject}: ${percent(narrowestDamage(tensors))} of the damage${choice}`;
  const text = timesText(sensitivity);
  return `<td class="shade-${shade}${isWide ? " wide" : ""}" title="${escapeMarkup(tip)}">${text}</td>`;
}

function stackMarkup(stack: string, cells: Cell[], plan: Plan, plannedCount: number): string {
  const kinds = [...new Set(cells.map(({ kind }) => kind))];
  const layers = [...groupBy(cells, ({ layer }) => layer)].sort(([left], [right]) =>
    left.localeCompare(right, "en", { numeric: true }),
  );
  const shownKinds = kinds.slice(0, MOST.kinds);
  const headings = shownKinds.map((kind) => `<th scope="col">${escapeMarkup(kind).replaceAll(".", ".<br>")}</th>`);
  const rows = layers.slice(0, MOST.layers).map(([layer, own]) => {
    const byKind = groupBy(own, ({ kind }) => kind);
    const row = shownKinds.map((kind) => cellMarkup(byKind.get(kind) ?? [], plan, plannedCount));
    return `<tr><th scope="row">${escapeMarkup(layer)}</th>${row.join("")}</tr>`;
  });
  const isCut = kinds.length > MOST.kinds || layers.length > MOST.layers;
  const label = escapeMarkup(stack);
  return `<h3>${label}</h3><div class="scroll" tabindex="0" role="region" aria-label="${label}"><table class="map">
<thead><tr><th scope="col">${cells[0].stack ? "#" : ""}</th>${headings.join("")}</tr></thead><tbody>${rows.join("\n")}</tbody></table></div>
${isCut ? tag("p", "Only the first are shown. The JSON plan has them all.", "note") : ""}`;
}

export function sensitivityMap(plan: Plan): string {
  const planned = plannedOf(plan);
  const plannedCount = countIn(planned);
  const stacks = [...groupBy(planned.map(cellOf), ({ stack }) => stack ?? OUTSIDE_LAYERS)];
  const shades = SHADES_FROM.map(
    (from, shade) =>
      `<span><i class="shade-${shade}"></i>${shade === 0 ? `under ${SHADES_FROM[1]}` : `from ${from}`}</span>`,
  );
  const wide = plan.bits === null ? "" : '<span><i class="wide"></i>stays wide</span>';
  const shown = stacks.slice(0, MOST.stacks).map(([stack, cells]) => stackMarkup(stack, cells, plan, plannedCount));
  const rest = stacks.length - MOST.stacks;
  return `<div class="legend map">${shades.join("")}${wide}</div>
${shown.join("\n")}
${rest > 0 ? tag("p", `${counted(rest, "more stack")} of layers are in the JSON plan.`, "note") : ""}`;
}
