/** A report in the terminal: the answer first, and the evidence below it. */

import type { CastStats, Verdict } from "../../measure/stats.js";
import { castLabel } from "../../numerics/casts.js";
import type { Assessed } from "../../report/assemble.js";
import type { Report, Tensor } from "../../report/schema.js";
import {
  briefCount,
  countAndShare,
  counted,
  digits,
  figure,
  grouped,
  percent,
  printable,
  quoted,
} from "../../support/text.js";
import { fitsWhole, headline, INDENT, type Style, sections, table, titled, wrapped } from "../terminal/layout.js";
import { type FormatRow, firstOverflowSentence, statusOf, worstOf } from "./evidence.js";
import { forwardPassOf } from "./forward-pass.js";
import { histogramLines } from "./histogram.js";
import { forwardLines, stepLines } from "./run-charts.js";
import { trialSections } from "./trial/terminal.js";
import { type ReportView, viewOf } from "./view.js";
import type { Answer } from "./wording/answer.js";
import { gateTextOf } from "./wording/gate-text.js";
import { FIGURE_HEADINGS, figureCells, labeller, withStep } from "./wording/summary.js";

const MOST_LISTED = 10;
const MOST_NOTES = 4;
const MOST_ANSWER_LINES = 3;
const TENSOR_HEADINGS = ["Tensor", "Verdict", "Overflow", "Underflow", "Subnormal", "L2 error"];
const COLOURS = { exact: "green", fits: "green", degraded: "yellow", overflow: "red" } as const satisfies Record<
  Verdict,
  string
>;

function paintedCells(stats: CastStats, nonzero: number, { paint }: Style, countText = countAndShare): string[] {
  return figureCells(stats, nonzero, countText).with(0, paint[COLOURS[stats.verdict]](stats.verdict));
}

/** The details for which there is no room before the table follow it. */
function answerLines(answer: Answer, style: Style): { before: string[]; after: string[] } {
  const before = headline(printable(answer.headline), answer.tone, style);
  const after: string[] = [];
  for (const detail of answer.details) {
    const lines = wrapped(printable(detail), style.width);
    (before.length + lines.length <= MOST_ANSWER_LINES ? before : after).push(...lines);
  }
  if (answer.paste) before.push("", `${INDENT}${INDENT}${answer.paste}`);
  return { before, after };
}

const BRIEF_HEADINGS = ["Verdict", "Overflow", "Underflow", "Subnormal", "L2 error", "Mean", "Max"];

function briefCountAndShare(count: number, whole: number): string {
  return count === 0 ? "0" : `${briefCount(count)} (${percent(count / whole)})`;
}

function shareAlone(count: number, whole: number): string {
  return count === 0 ? "0" : percent(count / whole);
}

function dimmed(sentences: (string | undefined)[], { width, paint }: Style): string[] {
  return sentences.flatMap((sentence) => (sentence ? wrapped(sentence, width).map(paint.dim) : []));
}

/** Counts in the billions get fewer digits, so that it stays one table. */
function formatTable({ rows, rowNotes }: ReportView, style: Style): string[] {
  if (rows.length === 0) return [];
  const laidOut = (headings: string[], countText: typeof countAndShare): string[][] => [
    ["Format", ...headings],
    ...rows.map(({ label, stats, nonzero }) => [label, ...paintedCells(stats, nonzero, style, countText)]),
  ];
  const brief = [countAndShare, briefCountAndShare, shareAlone].map((countText) => laidOut(BRIEF_HEADINGS, countText));
  const fitting = [laidOut(FIGURE_HEADINGS, countAndShare), ...brief].find((cells) => fitsWhole(cells, style));
  // The mean is the figure that decides least.
  const [headings, ...body] = fitting ?? brief[2].map((row) => row.toSpliced(-2, 1));
  return [...table(headings, body, style), ...dimmed(rowNotes, style)];
}

function errorAgainstBits({ ranking }: ReportView, style: Style): string[] {
  const rows = ranking.map(({ label, bitsPerValue, stats, worstError }) => {
    const l2 = stats.error?.l2 ?? Infinity;
    // One mark for each doubling of the error above 2^-16.
    const marks = l2 === 0 ? 0 : Math.min(Math.max(Math.round(16 + Math.log2(l2)), 1), 16);
    return [label, digits(bitsPerValue, 3), figure(worstError), figure(l2), "■".repeat(marks)];
  });
  if (rows.length === 0) return [];
  const headings = ["Format", "Bits per value", "Worst tensor", "L2 error", "(log scale)"];
  return [`${INDENT}Error against bits, lowest error first`, ...table(headings, rows, style)];
}

function firstOverflowLines(tensors: readonly Tensor[], id: string, { width }: Style): string[] {
  const sentence = firstOverflowSentence(tensors, id);
  return sentence ? wrapped(sentence, width) : [];
}

/** A column of zeros would take the room that long names need. */
function tensorTable(rows: string[][], style: Style): string[] {
  const used = TENSOR_HEADINGS.map((_, column) => column < 2 || column > 4 || rows.some((row) => row[column] !== "0"));
  const [headings, ...body] = [TENSOR_HEADINGS, ...rows].map((row) => row.filter((_, column) => used[column]));
  return table(headings, body, style);
}

function everyTensor({ report: { tensors }, assessment }: ReportView, id: string, style: Style): string[] {
  const labelOf = labeller(tensors);
  const rows = tensors.map((tensor) => {
    const cells = paintedCells(tensor.casts[id], tensor.nonzero, style);
    const { verdict } = tensor.casts[id];
    const status = statusOf(tensor, verdict, assessment);
    if (status !== verdict) cells[0] = status;
    return [withStep(labelOf(tensor), tensor), ...cells.slice(0, 5)];
  });
  return wrapped(`Every tensor in ${castLabel(id)}`, style.width).concat(
    tensorTable(rows, style),
    firstOverflowLines(tensors, id, style),
  );
}

function worstTensors({ tensors }: Report, row: FormatRow, style: Style): string[] {
  const where = firstOverflowLines(row.misfits, row.cast.id, style);
  // The table of formats has all the figures of a lone tensor.
  if (row.misfits.length === 0 || tensors.length === 1) return where;
  const { title, isWhole, groups } = worstOf(row, labeller(tensors), MOST_LISTED);
  const rows = groups.map(({ label, stats, nonzero }) => [
    label,
    ...paintedCells(stats, nonzero, style, briefCountAndShare).slice(0, 5),
  ]);
  return [
    ...wrapped(isWhole ? title : `${title} (--all lists every tensor)`, style.width),
    ...tensorTable(rows, style),
    ...where,
  ];
}

function noteLines({ notes }: Answer, { width, paint, all }: Style): string[] {
  const shown = all ? notes : notes.slice(0, MOST_NOTES);
  const lines = shown.flatMap(({ severity, message }) => {
    const [first, ...rest] = wrapped(printable(message), width, `${INDENT}${severity === "info" ? "-" : "!"} `);
    return [severity === "info" ? first : first.replace("!", paint.yellow("!")), ...rest];
  });
  return shown.length < notes.length
    ? [...lines, `${INDENT}${counted(notes.length - shown.length, "more finding")} with --all.`]
    : lines;
}

export function gateLines(assessed: Assessed, { width, paint, all }: Style): string[] {
  const gate = gateTextOf(assessed, all ? Infinity : MOST_LISTED);
  if (!gate) return [];
  return [paint.bold(paint[gate.passed ? "green" : "red"](gate.headline))].concat(
    gate.lead ? wrapped(printable(gate.lead), width) : [],
    gate.violations.flatMap((text) => wrapped(text, width, INDENT, INDENT + INDENT)),
    gate.rest > 0 ? [`${INDENT}${grouped(gate.rest)} more with --all.`] : [],
    gate.notes.flatMap((sentence) => wrapped(sentence, width)),
  );
}

function rangeSections(view: ReportView, afterTable: string[], style: Style): string[][] {
  const { report, assessment } = view;
  const forward = forwardPassOf(assessment);
  const tensorTables = style.all
    ? report.casts.map(({ id }) => everyTensor(view, id, style))
    : view.rows.map((row) => worstTensors(report, row, style));
  return [
    formatTable(view, style),
    afterTable,
    errorAgainstBits(view, style),
    histogramLines(view, style),
    stepLines(report, style),
    forward ? forwardLines(forward, style) : [],
    ...tensorTables,
  ];
}

export function renderScan(assessed: Assessed, style: Style): Iterable<string> {
  const { width, paint, all } = style;
  const view = viewOf(assessed, all);
  const { report, answer } = view;
  const { before, after } = answerLines(answer, style);
  const gate = gateLines(view, style);
  const hasFailed = report.gate?.passed === false;
  const skipped = (all ? report.skipped : []).map(
    ({ file, name, reason }) => `Skipped ${quoted(name)} in ${printable(`${file}: ${reason}`)}.`,
  );
  return sections(
    answer.alarm ? wrapped(printable(answer.alarm), width, "").map((line) => paint.bold(paint.red(line))) : [],
    titled(view.title, view.contents, style),
    hasFailed ? gate : [],
    before,
    ...(view.trial ? trialSections(view.trial, after, style) : rangeSections(view, after, style)),
    noteLines(answer, style),
    dimmed(Object.values(view.footer).concat(skipped), style),
    // A log is read from its end.
    hasFailed ? [paint.bold(paint.red("The gate failed: see the top of this report."))] : gate,
  );
}
