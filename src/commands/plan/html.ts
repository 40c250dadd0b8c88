/** A plan as one HTML file, with no script and no need of the network. */

import { readFileSync } from "node:fs";
import { head, list, tag } from "../../output/html.js";
import { escapeMarkup } from "../../output/markup.js";
import { titleOf, warningText } from "../../output/report/wording/summary.js";
import { shellLine } from "../../output/shell.js";
import type { Listing } from "../../output/view.js";
import { builtFile } from "../../support/package.js";
import { grouped } from "../../support/text.js";
import { damageChart, errorChart } from "./curve.js";
import type { Plan } from "./schema.js";
import { sensitivityMap } from "./sensitivity-map.js";
import { narrowestLabel, viewOf } from "./view.js";

const MOST = { rows: 50, warnings: 100 };

function listingMarkup({ title, headings, rows, rest = 0 }: Listing): string {
  if (rows.length === 0) return "";
  const top = headings.map((heading) => `<th scope="col">${escapeMarkup(heading)}</th>`);
  const body = rows.map(
    ([name, ...cells]) =>
      `<tr><th scope="row">${escapeMarkup(name).replace(/[.,]/g, "$&<wbr>")}</th>${cells.map((cell) => `<td>${escapeMarkup(cell)}</td>`).join("")}</tr>`,
  );
  return `<section>${tag("h2", title)}<div class="scroll" tabindex="0" role="region" aria-label="${escapeMarkup(title ?? "")}">
<table class="listing"><thead><tr>${top.join("")}</tr></thead><tbody>${body.join("\n")}</tbody></table></div>
${rest > 0 ? tag("p", `and ${grouped(rest)} more, in the JSON plan`, "note") : ""}</section>`;
}

function curveMarkup(plan: Plan): string {
  if (plan.program) {
    const note = "The line is the least error that is predicted at each size. The points were measured.";
    return tag("h2", "Output error against size") + tag("p", note, "note") + errorChart(plan);
  }
  const note = `The least damage at each size, as a share of the damage with every planned tensor in ${narrowestLabel(plan)}.`;
  return tag("h2", "Damage against bits") + tag("p", note, "note") + damageChart(plan);
}

export function planHtml(plan: Plan): string[] {
  const { tone, headline, details, facts, listings, commands = [], notes } = viewOf(plan, MOST.rows);
  const [sizes, casts, tensors] = listings;
  const pasted = commands.map(({ title, words }) => tag("p", `${title}:`, "note") + tag("pre", shellLine(words)));
  const title = `A plan for ${titleOf(plan)}`;
  const narrowest = narrowestLabel(plan);
  const fused = plan.tensors.some(({ group }) => group) ? ", and fused tensors move together" : "";
  const warnings = plan.warnings.map((warning) => `Warning: ${warningText(warning)}`);
  return [
    `${head(`${titleOf(plan)}: ${headline}`, readFileSync(builtFile("plan.css"), "utf8"))}
<body><main><header>${tag("h1", title)}${tag("p", facts, "note")}</header>
<section class="card ${tone}" aria-label="Answer">${tag("p", headline, "headline")}${tag("p", details.join(" "))}</section>
<section>${curveMarkup(plan)}</section>
<div class="sizes">${listingMarkup({ ...sizes, title: "Other sizes" })}</div>
${pasted.join("")}
${listingMarkup({ ...casts, title: "Casts" })}
<section><h2>Sensitivity</h2>
${tag("p", `The damage that one value does in ${narrowest}, as a multiple of the average. Bits go first where it is highest${fused}.`, "note")}
${sensitivityMap(plan)}</section>
${listingMarkup(tensors)}
<footer>${list(warnings.slice(0, MOST.warnings), warnings.length)}${notes.map((note) => tag("p", note)).join("")}
${tag("p", `Made by precision-scan ${plan.tool.version}.`)}</footer></main></body></html>\n`,
  ];
}
