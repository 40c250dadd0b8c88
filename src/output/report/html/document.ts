/** The HTML report: one file that needs no network. Its words are written here; its script draws the charts. */

import { readFileSync } from "node:fs";
import type { Assessed } from "../../../report/assemble.js";
import { unreadAmong } from "../../../report/coverage.js";
import { thinnedRuns } from "../../../report/recording/census.js";
import type { Report } from "../../../report/schema.js";
import { sumOf } from "../../../support/collections.js";
import { foldByName } from "../../../support/fold-names.js";
import { builtFile } from "../../../support/package.js";
import { byteSize, clipped, grouped, printable, quoted } from "../../../support/text.js";
import { folded, head, list, tag } from "../../html.js";
import { escapeMarkup } from "../../markup.js";
import { RETAINED_NOTE } from "../evidence.js";
import { trialMarkup, trialScript, trialStyle } from "../trial/html.js";
import type { ReportView } from "../view.js";
import { viewOf } from "../view.js";
import type { Answer } from "../wording/answer.js";
import { gateTextOf } from "../wording/gate-text.js";
import { warningText } from "../wording/summary.js";
import { tensorNoun } from "../wording/verdict.js";
import { chartsOf } from "./charts.js";
import { formatSections } from "./formats.js";
import { firstView, packedHistogram, packTensors, viewsOf } from "./pack.js";

const MOST_LISTED = 100;
const MOST_UNFOLDED = 5;
const LONGEST_TITLE = 200;
const ITEMS_A_LINE = 256;

/** The first few are in sight. `rest` counts those that were left out before. */
function longList(items: string[], rest = 0): string {
  const later = items.slice(MOST_UNFOLDED, MOST_LISTED);
  const total = items.length - MOST_UNFOLDED + rest;
  const more = later.length > 0 ? folded(`${grouped(total)} more`, list(later, total)) : "";
  return `${list(items.slice(0, MOST_UNFOLDED))}${more}`;
}

/** Tabs are narrow, and most models and all recordings have one of a few file names. So the folder comes first. */
function tabTitle({ report, title, answer }: ReportView): string {
  const [first] = [...report.tensors, ...(report.recordings ?? [])];
  const folder = first?.file.split(/[/\\]/).at(-2)?.replace(/^\.+$/, "");
  const mark = report.gate?.passed === false ? "✕ " : "";
  return clipped(`${mark}${folder ? `${printable(folder)}/` : ""}${title}: ${answer.headline}`, LONGEST_TITLE);
}

function paragraphs(sentences: (string | undefined)[]): string {
  return sentences.map((sentence) => tag("p", sentence)).join("");
}

function answerSection({ tone, headline, details, paste }: Answer): string {
  return `<section class="card ${tone}" aria-label="Answer">${tag("p", headline, "headline")}${paragraphs(details)}${tag("pre", paste)}</section>`;
}

function gateSection(view: ReportView): string {
  const gate = gateTextOf(view, MOST_LISTED);
  if (!gate) return "";
  const { passed, headline, lead, violations, rest, notes } = gate;
  return `<section class="card ${passed ? "good" : "bad"}" aria-label="Gate">${tag("p", headline, "headline")}
${tag("p", lead, passed ? undefined : "remedy")}${longList(violations, rest)}${paragraphs(notes)}</section>`;
}

function unreadSection({ skipped }: Report): string {
  const groups = foldByName(
    unreadAmong(skipped),
    ({ name }) => name,
    ({ reason }) => reason,
  );
  const texts = groups.map(({ label, items }) => {
    const bytes = sumOf(items, (item) => item.bytes ?? 0);
    return `${quoted(label)}${bytes > 0 ? `, ${byteSize(bytes)}` : ""}: ${items[0].reason}`;
  });
  if (texts.length === 0) return "";
  return `<section id="unread"><h2>Not read</h2>
<p class="note">No figure or verdict on this page covers these.</p>${longList(texts)}</section>`;
}

function findingsSection({ warnings }: Report, { notes }: Answer): string {
  const findings = list(notes.map(({ severity, message }) => (severity === "info" ? message : `Warning: ${message}`)));
  const content = findings + longList(warnings.map((warning) => `Warning: ${warningText(warning)}`));
  return content && `<section id="findings"><h2>Findings</h2>${content}</section>`;
}

function menu(name: string, options: string[], chosen: number): string {
  const items = options.map(
    (text, index) => `<option${index === chosen ? " selected" : ""}>${escapeMarkup(text)}</option>`,
  );
  const hidden = options.length < 2 ? " hidden" : "";
  return `<label${hidden}>${name} <select id="${name.toLowerCase()}" autocomplete="off">${items.join("")}</select></label>`;
}

function tensorsSection(view: ReportView): string {
  const { report } = view;
  const { recordings, advice, tensors } = report;
  const steps = (advice.steps ?? []).map(({ step }) => String(step));
  const labels = viewsOf(view).map(({ label }) => label);
  const title = recordings ? "Results" : "Tensors";
  return `<section id="tensors" data-noun="${tensorNoun(report)}"><h2>${title}</h2>${thinnedRuns(report).length > 0 ? tag("p", RETAINED_NOTE, "note") : ""}
<div class="controls">${menu("Format", labels, firstView(view))}${menu("Step", steps.length > 1 ? ["all", ...steps] : [], 0)}
<label${tensors.length > 1 ? "" : " hidden"}>Filter <input id="filter" type="search" autocomplete="off" autocapitalize="off" placeholder="*.bias, a role or a file"></label>
<label><input id="fold" type="checkbox" autocomplete="off" checked> Fold layers${steps.length > 1 ? " and steps" : ""}</label></div>
<div id="statuses" class="controls" role="group" aria-label="Show only"></div><div id="excuses" class="note"></div>
<div id="ranges" class="chart"></div>
<div class="scroll"><table id="tensor-table" class="figures" aria-label="${title}"><thead></thead><tbody></tbody></table></div>
<div id="pager" class="controls"></div></section>`;
}

function footerSection({ report, footer }: ReportView): string {
  const { skipped, tool } = report;
  const passedOver = skipped
    .slice(0, MOST_LISTED)
    .map(({ file, name, reason }) => `${quoted(name)} in ${file}: ${reason}`);
  return `<footer>${paragraphs([footer.notCovered, footer.roles])}${folded(footer.skipped, list(passedOver, skipped.length))}
<p>${report.trial ? "" : "These figures show what storing the values costs, not how accurate a model will be. "}Made by precision-scan ${escapeMarkup(tool.version)}.</p></footer>`;
}

/** Inside a script element only `<` can end the data early. */
function scriptJson(value: unknown): string {
  return JSON.stringify(value).replaceAll("<", "\\u003c");
}

function* dataElement(id: string, items: unknown[]): Generator<string> {
  yield `<script type="application/json" id="${id}">[`;
  for (let start = 0; start < items.length; start += ITEMS_A_LINE)
    yield `${start > 0 ? ",\n" : ""}${scriptJson(items.slice(start, start + ITEMS_A_LINE)).slice(1, -1)}`;
  yield "]</script>\n";
}

const RANGES_NOTE =
  "The rest of the page is the recording's: the range of each result as the program ran. The replays outrank it, since code may keep a result wide.";

/** The charts and the table of tensors, and then the data and the script that draw them. */
function* tensorParts(view: ReportView): Generator<string> {
  const { report } = view;
  const { tensors, results, ...frame } = packTensors(view);
  const charts = chartsOf(view);
  yield `${view.trial ? `<h2>Ranges</h2>${tag("p", RANGES_NOTE, "note")}` : ""}
<noscript><p>The charts and the table of tensors need JavaScript.</p></noscript>
${charts.markup}${tensorsSection(view)}${footerSection(view)}</main>
<script type="application/json" id="data">${scriptJson({ ...frame, charts: charts.data })}</script>\n`;
  yield* dataElement("tensor-rows", tensors);
  for (const [index, rows] of results.entries()) yield* dataElement(`view-${index}`, rows);
  const histograms = report.tensors.map(({ histogram }) => packedHistogram(histogram));
  yield* dataElement("histograms", histograms);
  yield `<script>${readFileSync(builtFile("page.js"), "utf8")}</script>`;
}

export function* renderHtml(assessed: Assessed): Generator<string> {
  const view = viewOf(assessed);
  const { report, answer, title, contents, trial } = view;
  const cards = [answerSection(answer), gateSection(view)];
  if (report.gate?.passed === false) cards.reverse();
  const evidence = trial && report.trial ? trialMarkup(trial, report.trial) : formatSections(view);
  yield `${head(tabTitle(view), trial && trialStyle())}
<body><main><header>${tag("h1", title)}${tag("p", contents, "note")}</header>
${tag("p", answer.alarm, "card bad alarm")}${cards.join("\n")}
${unreadSection(report)}${evidence}${findingsSection(report, answer)}`;
  yield* report.tensors.length > 0 ? tensorParts(view) : [`${footerSection(view)}</main>`];
  yield `${trial ? trialScript() : ""}</body></html>\n`;
}
