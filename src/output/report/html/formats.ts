/** The tables that the headline rests on. */

import { digits, figure, percent } from "../../../support/text.js";
import { table, tag } from "../../html.js";
import { escapeMarkup } from "../../markup.js";
import { type FormatRow, firstOverflowSentence } from "../evidence.js";
import type { ReportView } from "../view.js";
import { FIGURE_HEADINGS, figureCells } from "../wording/summary.js";
import { tensorNoun } from "../wording/verdict.js";
import { countText } from "./count-text.js";

/** An error's bar runs over this many octaves, up to an error of 1. */
const BAR_OCTAVES = 16;

function labelOf({ label, cast, rescaled }: FormatRow, { report, rows }: ReportView): string {
  const hasOwnScale = rows.some((row) => row.cast === cast && row.rescaled);
  const isAdvised = cast.id === report.advice.recommended?.cast && hasOwnScale === (rescaled !== undefined);
  const isChoice = isAdvised && rows.length > 1;
  return `${escapeMarkup(label)}${isChoice ? ` ${tag("small", "advised", "badge")}` : ""}`;
}

function barPlace(error: number): string {
  const share = Math.min(Math.max(1 + Math.log2(error) / BAR_OCTAVES, error > 0 ? 0.01 : 0), 1);
  return `${Math.round(share * 100)}%`;
}

function rankingSection(view: ReportView): string {
  const { budget } = view.assessment;
  const rows = view.ranking.map((row) => [
    labelOf(row, view),
    digits(row.bitsPerValue, 3),
    figure(row.stats.error?.l2),
    figure(row.worstError),
    `<span class="meter" style="--error: ${barPlace(row.worstError)}; --budget: ${barPlace(budget)}"></span>`,
  ]);
  if (rows.length === 0) return "";
  const headings = ["Format", "Bits per value", "L2 error", "Worst tensor", "Against the budget"];
  const note = `Lowest error first. A bar is the worst tensor's L2 error on a log scale, and the line is the ${percent(budget)} budget.`;
  return `<section id="ranking"><h2>Error against bits</h2>${tag("p", note, "note")}
${table("Error against bits", headings, rows)}</section>`;
}

export function formatSections(view: ReportView): string {
  const { report, rows: formats, rowNotes, footer } = view;
  if (formats.length === 0) return "";
  const rows = formats.map((row) => {
    const [verdict, ...cells] = figureCells(row.stats, row.nonzero, countText);
    return [labelOf(row, view), tag("span", verdict, `verdict ${verdict}`), ...cells.map(escapeMarkup)];
  });
  const overflows = formats.flatMap(({ misfits, cast }) => firstOverflowSentence(misfits, cast.id) ?? []);
  const worst = report.tensors.length > 1 ? `A verdict is the worst ${tensorNoun(report)}'s. ` : "";
  const finite = report.total.nan + report.total.inf > 0 ? " Only finite values are judged." : "";
  const notes = [...new Set(overflows), ...rowNotes, footer.plan];
  return `<section id="formats"><h2>Formats</h2>
${tag("p", `${worst}Shares are of the non-zero values, and errors are relative.${finite}`, "note")}
${table("Formats", ["Format", ...FIGURE_HEADINGS], rows)}${notes.map((note) => tag("p", note, "note")).join("")}</section>
${rankingSection(view)}`;
}
