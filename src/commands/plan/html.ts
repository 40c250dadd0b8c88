/** A plan's page. */

import { findingsSection, listingSection, pageEnd, pageStart, pasteMarkup, section } from "../../output/html.js";
import { shellLine } from "../../output/shell.js";
import { damageChart, errorChart } from "./curve.js";
import type { Plan } from "./schema.js";
import { sensitivityMap } from "./sensitivity-map.js";
import { narrowestLabel } from "./shares.js";
import { viewOf } from "./view.js";

const MOST_ROWS = 50;

function curveSection(plan: Plan): string {
  if (plan.program) {
    const note = "The line is the least error that is predicted at each size. The points were measured.";
    return section("curve", "Output error against size", note, errorChart(plan));
  }
  const note = `The least damage at each size, as a share of the damage with every planned tensor in ${narrowestLabel(plan)}.`;
  return section("curve", "Damage against bits", note, damageChart(plan));
}

function sensitivitySection(plan: Plan): string {
  const fused = plan.tensors.some(({ group }) => group) ? ", and fused tensors move together" : "";
  const note = `The damage that one value does in ${narrowestLabel(plan)}, as a multiple of the average. Bits go first where it is highest${fused}.`;
  return section("sensitivity", "Sensitivity", note, sensitivityMap(plan));
}

export function planHtml(plan: Plan): string[] {
  const view = viewOf(plan, MOST_ROWS);
  const { title, listings, commands = [] } = view;
  const [sizes, casts, tensors] = listings;
  return [
    pageStart({ ...view, title: `A plan for ${title}` }, title, "plan.css"),
    curveSection(plan),
    listingSection("sizes", { ...sizes, title: "Other sizes" }),
    ...commands.map(({ title, words }) => pasteMarkup({ caption: `${title}:`, code: shellLine(words) })),
    listingSection("casts", { ...casts, title: "Casts" }),
    sensitivitySection(plan),
    listingSection("planned", tensors),
    findingsSection(view, plan.warnings),
    pageEnd(view),
  ];
}
