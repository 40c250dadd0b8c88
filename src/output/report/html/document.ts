/** A report's page. Its words are written here, and its script draws the charts and the table of tensors. */

import type { Assessed } from "../../../report/assemble.js";
import { unreadAmong } from "../../../report/coverage.js";
import { thinnedRuns } from "../../../report/recording/census.js";
import type { Report } from "../../../report/schema.js";
import { sumOf } from "../../../support/collections.js";
import { foldByName } from "../../../support/fold-names.js";
import { byteSize, percent, printable, quoted } from "../../../support/text.js";
import {
  findingsSection,
  folded,
  list,
  listingSection,
  longList,
  MOST_LISTED,
  pageEnd,
  pageStart,
  section,
  tag,
} from "../../html.js";
import type { View } from "../../view.js";
import { type FormatRow, formatRows, RETAINED_NOTE } from "../evidence.js";
import { firstOverflowSentence, rankingListing } from "../listings.js";
import { trialMarkup } from "../trial/html.js";
import { trialView } from "../trial/view.js";
import { scanView } from "../view.js";
import { skippedTexts } from "../wording/summary.js";
import { tensorNoun } from "../wording/verdict.js";
import { chartSections } from "./charts.js";
import { tensorData } from "./pack.js";

const RANGES_NOTE =
  "The rest of the page is the recording's: the range of each result as the program ran. The replays outrank it, since code may keep a result wide.";
const CAVEAT = "These figures show what storing the values costs, not how accurate a model will be.";

/** Tabs are narrow, and most models and all recordings have one of a few file names. So the folder comes first. */
function tabName({ tensors, recordings }: Report, { title }: View): string {
  const first = tensors.at(0) ?? recordings?.at(0);
  const folder = first?.file.split(/[/\\]/).at(-2)?.replace(/^\.+$/, "");
  return folder ? `${printable(folder)}/${title}` : title;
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
  return section("unread", "Not read", "No figure or verdict on this page covers these.", longList(texts));
}

function formatSections(assessed: Assessed, rows: FormatRow[], { listings: [formats] }: View): string {
  const { report, assessment } = assessed;
  const remarks = [...new Set(rows.flatMap(({ misfits, cast }) => firstOverflowSentence(misfits, cast.id)))];
  const worst = report.tensors.length > 1 ? `A verdict is the worst ${tensorNoun(report)}'s. ` : "";
  const finite = report.total.nan + report.total.inf > 0 ? " Only finite values are judged." : "";
  const shares = `${worst}Shares are of the non-zero values, and errors are relative.${finite}`;
  const bars = `A bar is the worst tensor's L2 error, and the line is the ${percent(assessment.budget)} budget.`;
  return (
    listingSection("formats", { ...formats, title: "Formats", remarks }, shares) +
    listingSection("ranking", rankingListing(assessed, rows), bars)
  );
}

/** A trial has no table of formats. */
function evidenceOf(assessed: Assessed): { view: View; rows: FormatRow[]; markup: string } {
  const { trial } = assessed.assessment;
  if (trial) {
    const view = trialView(assessed, trial, MOST_LISTED);
    return { view, rows: [], markup: trialMarkup(view, trial) };
  }
  const rows = formatRows(assessed);
  const view = scanView(assessed, MOST_LISTED, rows);
  return { view: { ...view, notes: [CAVEAT, ...view.notes] }, rows, markup: formatSections(assessed, rows, view) };
}

/** The script fills it in. */
function tensorsSection(report: Report): string {
  const title = report.recordings ? "Results" : "Tensors";
  const content = `<div class="controls">
<label>Format <select id="format" autocomplete="off"></select></label>
<label>Step <select id="step" autocomplete="off"></select></label>
<label>Filter <input id="filter" type="search" autocomplete="off" autocapitalize="off" placeholder="*.bias, a role or a file"></label>
<label><input id="fold" type="checkbox" autocomplete="off"> Fold layers${(report.advice.steps?.length ?? 0) > 1 ? " and steps" : ""}</label></div>
<div id="statuses" class="controls" role="group" aria-label="Show only"></div><div id="excuses" class="note"></div>
<div id="ranges" class="chart"></div>
<div class="scroll"><table id="tensor-table" class="figures" aria-label="${title}"></table></div>
<div class="controls"><span id="pager"></span><span id="position" class="note" role="status"></span></div>`;
  return section("tensors", title, thinnedRuns(report).length > 0 ? RETAINED_NOTE : undefined, content);
}

export function* renderHtml(assessed: Assessed): Generator<string> {
  const { report } = assessed;
  const { view, rows, markup } = evidenceOf(assessed);
  yield pageStart(view, tabName(report, view));
  yield unreadSection(report) + markup + findingsSection(view, report.warnings);
  if (report.tensors.length > 0) {
    if (report.trial) yield tag("h2", "Ranges") + tag("p", RANGES_NOTE, "note");
    yield "<noscript><p>The charts and the table of tensors need JavaScript.</p></noscript>";
    yield chartSections(assessed) + tensorsSection(report);
    yield* tensorData(assessed, rows);
  }
  yield pageEnd(view, folded("What was skipped", list(skippedTexts(report.skipped))));
}
