/** The HTML report: one file that needs no network. Its words are written here; its script draws the charts. */

import { readFileSync } from "node:fs";
import { castLabel } from "../../numerics/casts.js";
import type { Report } from "../../report/schema.js";
import { situationOfReport } from "../../report/situation.js";
import { builtFile } from "../../support/package.js";
import { grouped, quoted } from "../../support/text.js";
import { type Answer, answerOf, planSentence } from "../answer.js";
import { gateCoverage, gateNotes, gateSentence, violationTexts } from "../gate-text.js";
import { escapeMarkup } from "../markup.js";
import {
  contentsOf,
  FIGURE_HEADINGS,
  figureCells,
  rolesSentence,
  skippedSentence,
  titleOf,
  warningText,
} from "../summary.js";
import { packPage } from "./pack.js";

const MOST_LISTED = 100;
const MOST_VIOLATIONS_SHOWN = 5;
const POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

function tag(name: string, content: string | undefined, className?: string): string {
  return content ? `<${name}${className ? ` class="${className}"` : ""}>${escapeMarkup(content)}</${name}>` : "";
}

function list(items: string[], total = items.length): string {
  const shown =
    total > items.length ? [...items, `and ${grouped(total - items.length)} more, in the JSON report`] : items;
  return shown.length > 0 ? `<ul>${shown.map((item) => tag("li", item)).join("")}</ul>` : "";
}

function folded(summary: string | undefined, content: string): string {
  return content ? `<details>${tag("summary", summary)}${content}</details>` : tag("p", summary);
}

function answerSection({ alarm, tone, headline, details, paste }: Answer): string {
  return `${tag("p", alarm, "card bad alarm")}
<section class="card ${tone}" aria-label="Answer">${tag("p", headline, "headline")}${details.map((detail) => tag("p", detail)).join("")}${tag("pre", paste)}</section>`;
}

function gateSection(report: Report): string {
  const { gate } = report;
  if (!gate) return "";
  const { texts, rest } = violationTexts(report, MOST_LISTED);
  const later = texts.slice(MOST_VIOLATIONS_SHOWN);
  return `<section class="card ${gate.passed ? "good" : "bad"}" aria-label="Gate">${tag("p", gateSentence(gate), "headline")}
${tag("p", gate.passed ? gateCoverage(report) : gate.remedy)}
${list(texts.slice(0, MOST_VIOLATIONS_SHOWN))}${later.length > 0 ? folded(`${grouped(later.length + rest)} more`, list(later, later.length + rest)) : ""}
${gateNotes(gate)
  .map((sentence) => tag("p", sentence))
  .join("")}</section>`;
}

function formatsSection(report: Report): string {
  const { casts, total } = report;
  const rows = casts.map(({ id, bitsPerValue }) => {
    const [verdict, ...cells] = figureCells(total.casts[id], total.nonzero);
    const figures = [...cells, String(bitsPerValue)].map((cell) => tag("td", cell)).join("");
    return `<tr><th scope="row">${escapeMarkup(castLabel(id))}</th><td>${tag("span", verdict, `verdict ${verdict}`)}</td>${figures}</tr>`;
  });
  const headings = ["Format", ...FIGURE_HEADINGS, "Bits"].map((heading) => `<th scope="col">${heading}</th>`).join("");
  return `<section><h2>Formats</h2>
<p class="note">All tensors together, cast ${report.scale === 1 ? "with no loss scale" : "at the scale above"}. A verdict is the worst tensor's. Shares are of the non-zero values, and errors are relative.</p>
<div class="scroll" tabindex="0" role="region" aria-label="Formats"><table><thead><tr>${headings}</tr></thead><tbody>${rows.join("")}</tbody></table></div>
${tag("p", planSentence(report))}</section>`;
}

function chartSections(report: Report): string {
  const { hasGradients, window, windowApplies } = situationOfReport(report);
  const { lossScale } = report.advice;
  const [subject, each] = hasGradients ? ["the gradients", "every gradient"] : ["the values", "every tensor"];
  const verdict = lossScale
    ? ` Inside the shaded window, 2^${lossScale.log2Min} to 2^${lossScale.log2Max}, ${each} fits.`
    : ` No scale suits ${each}.`;
  const band = window && windowApplies ? verdict : "";
  const caveat = hasGradients ? "" : " No tensor is known to be a gradient, so a loss scale may not apply.";
  return `<section id="magnitudes"><h2>Magnitudes</h2>
<p class="note">How many non-zero values lie in each octave, and what each format does to a value of that size.</p><div class="chart"></div></section>
<section id="loss-scale"><h2>Loss scale</h2>
<p class="note">The share of ${subject} that would underflow, be subnormal or overflow in FP16 at each scale.${band}${caveat}</p><div class="chart"></div></section>
<section id="tensors"><h2>Tensors</h2>
<div class="controls"><label>Format <select id="cast"></select></label><label>Filter <input id="filter" type="search" placeholder="name or verdict"></label></div>
<p class="note">Each tensor's range in layer order, from its smallest non-zero magnitude to its largest, with a mark at its RMS.</p><div id="ranges" class="chart"></div>
<div class="scroll" tabindex="0" role="region" aria-label="Tensors"><table id="tensor-table"><thead></thead><tbody></tbody></table></div>
<div class="controls"><button id="previous" type="button">Previous</button><button id="next" type="button">Next</button><span id="position" role="status"></span></div></section>`;
}

function footer(report: Report): string {
  const { skipped, warnings, tool } = report;
  const passedOver = skipped
    .slice(0, MOST_LISTED)
    .map(({ file, name, reason }) => `${quoted(name)} in ${file}: ${reason}`);
  return `<footer>${list(
    warnings.slice(0, MOST_LISTED).map((warning) => `Warning: ${warningText(warning)}`),
    warnings.length,
  )}
${tag("p", rolesSentence(report))}${folded(skippedSentence(report), list(passedOver, skipped.length))}
<p>A file shows what storing its values costs, not how accurate a model will be. Made by precision-scan ${escapeMarkup(tool.version)}.</p></footer>`;
}

/** Inside a script element only `<` can end the data early. */
function scriptJson(value: unknown): string {
  return JSON.stringify(value).replaceAll("<", "\\u003c");
}

export function* renderHtml(report: Report): Generator<string> {
  const answer = answerOf(report);
  const { tensors, ...frame } = packPage(report);
  const findings = list(
    answer.notes.map(({ severity, message }) => (severity === "info" ? message : `Warning: ${message}`)),
  );
  yield `<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${POLICY}"><link rel="icon" href="data:,">
<title>${escapeMarkup(titleOf(report))} · precision-scan</title><style>${readFileSync(builtFile("page.css"), "utf8")}</style></head>
<body><main><header>${tag("h1", titleOf(report))}${tag("p", contentsOf(report), "note")}</header>
${answerSection(answer)}${gateSection(report)}${formatsSection(report)}
${findings && `<section><h2>Findings</h2>${findings}</section>`}
<noscript><p>The charts and the table of tensors need JavaScript.</p></noscript>
${chartSections(report)}${footer(report)}</main>
<script type="application/json" id="data">${scriptJson(frame).slice(0, -1)},"tensors":[`;
  for (let index = 0; index < tensors.length; index++) yield `${index > 0 ? "," : ""}\n${scriptJson(tensors[index])}`;
  yield `]}</script>\n<script>${readFileSync(builtFile("page.js"), "utf8")}</script></body></html>\n`;
}
