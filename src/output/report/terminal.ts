/** A report in the terminal: the answer first, and the evidence below it. */

import type { CastStats, Verdict } from "../../measure/stats.js";
import { castLabel } from "../../numerics/casts.js";
import type { Report, Tensor } from "../../report/schema.js";
import { type Situation, situationOfReport } from "../../report/situation.js";
import { sumOf } from "../../support/collections.js";
import { briefCount, countAndShare, counted, figure, grouped, percent, printable, quoted } from "../../support/text.js";
import { fitsWhole, headline, INDENT, type Style, sections, table, titled, wrapped } from "../terminal/layout.js";
import {
  type FormatRow,
  firstOverflowSentence,
  foldedMisfits,
  formatNotes,
  formatRows,
  rankedRows,
  statusOf,
} from "./evidence.js";
import { forwardPassOf } from "./forward-pass.js";
import { histogramLines } from "./histogram.js";
import { forwardLines, stepLines } from "./run-charts.js";
import { type Answer, answerOf, planSentence } from "./wording/answer.js";
import { gateCoverage, gateNotes, gateSentence, violationTexts } from "./wording/gate-text.js";
import {
  contentsOf,
  FIGURE_HEADINGS,
  figureCells,
  labeller,
  rolesSentence,
  skippedSentence,
  titleOf,
  withStep,
} from "./wording/summary.js";

const MOST_LISTED = 10;
const MOST_NOTES = 4;
const TENSOR_HEADINGS = ["Tensor", "Verdict", "Overflow", "Underflow", "Subnormal", "L2 error"];
const COLOURS = { exact: "green", fits: "green", degraded: "yellow", overflow: "red" } as const satisfies Record<
  Verdict,
  string
>;

function paintedCells(stats: CastStats, nonzero: number, { paint }: Style, countText = countAndShare): string[] {
  return figureCells(stats, nonzero, countText).with(0, paint[COLOURS[stats.verdict]](stats.verdict));
}

function answerLines(answer: Answer, style: Style): string[] {
  return [
    ...headline(printable(answer.headline), answer.tone, style),
    ...answer.details.flatMap((detail) => wrapped(printable(detail), style.width)),
    ...(answer.paste ? ["", `${INDENT}${INDENT}${answer.paste}`] : []),
  ];
}

const BRIEF_HEADINGS = ["Verdict", "Overflow", "Underflow", "Subnormal", "L2 error", "Mean", "Max"];

function briefCountAndShare(count: number, whole: number): string {
  return count === 0 ? "0" : `${briefCount(count)} (${percent(count / whole)})`;
}

function shareAlone(count: number, whole: number): string {
  return count === 0 ? "0" : percent(count / whole);
}

/** Counts in the billions get fewer digits, so that it stays one table. */
function formatTable(report: Report, style: Style): string[] {
  if (formatRows(report).length === 0) return [];
  const layouts = [
    { headings: FIGURE_HEADINGS, countText: countAndShare },
    { headings: BRIEF_HEADINGS, countText: countAndShare },
    { headings: BRIEF_HEADINGS, countText: briefCountAndShare },
    { headings: BRIEF_HEADINGS, countText: shareAlone },
  ];
  let rows: string[][] = [];
  const fitting = layouts.some(({ headings, countText }) => {
    const cells = formatRows(report).map(({ label, stats, nonzero }) => [
      label,
      ...paintedCells(stats, nonzero, style, countText),
    ]);
    rows = [["Format", ...headings], ...cells];
    return fitsWhole(rows, style);
  });
  // The mean is the figure that decides least.
  const [headings, ...body] = fitting ? rows : rows.map((row) => row.toSpliced(-2, 1));
  const notes = formatNotes(report).flatMap((note) => wrapped(note, style.width).map(style.paint.dim));
  return [...table(headings, body, style), ...notes];
}

function errorAgainstBits(report: Report, style: Style): string[] {
  const rows = rankedRows(report).map(({ label, cast, stats, worstError }) => {
    const l2 = stats.error?.l2 ?? Infinity;
    // One mark for each octave of error above 2^-16.
    const marks = l2 === 0 ? 0 : Math.min(Math.max(Math.round(16 + Math.log2(l2)), 1), 16);
    return [label, String(cast.bitsPerValue), figure(worstError), figure(l2), "■".repeat(marks)];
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

function everyTensor({ tensors }: Report, id: string, situation: Situation, style: Style): string[] {
  const labelOf = labeller(tensors);
  const rows = tensors.map((tensor) => {
    const cells = paintedCells(tensor.casts[id], tensor.nonzero, style);
    const { verdict } = tensor.casts[id];
    const status = statusOf(tensor, verdict, situation);
    if (status !== verdict) cells[0] = status;
    return [withStep(labelOf(tensor), tensor), ...cells.slice(0, 5)];
  });
  return wrapped(`Every tensor in ${castLabel(id)}`, style.width).concat(
    tensorTable(rows, style),
    firstOverflowLines(tensors, id, style),
  );
}

function worstTensors(report: Report, row: FormatRow, style: Style): string[] {
  const { label, cast, misfits, superseded } = row;
  if (superseded || misfits.length === 0) return [];
  // The table of formats has all the figures of a lone tensor.
  if (report.tensors.length === 1) return firstOverflowLines(misfits, cast.id, style);
  const shown = foldedMisfits(row, labeller(report.tensors)).slice(0, MOST_LISTED);
  const rows = shown.map((group) => [
    group.label,
    ...paintedCells(group.stats, group.nonzero, style, briefCountAndShare).slice(0, 5),
  ]);
  const covered = sumOf(shown, ({ tensors }) => tensors);
  const rest =
    covered < misfits.length
      ? `: ${grouped(covered)} of the ${grouped(misfits.length)} that do not fit (--all lists every tensor)`
      : "";
  return wrapped(`Worst tensors in ${label}${rest}`, style.width).concat(
    tensorTable(rows, style),
    firstOverflowLines(misfits, cast.id, style),
  );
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

function footer(report: Report, { width, paint, all }: Style): string[] {
  const skipped = all
    ? report.skipped.map(({ file, name, reason }) => `Skipped ${quoted(name)} in ${printable(`${file}: ${reason}`)}.`)
    : [];
  const sentences = [planSentence(report), rolesSentence(report), skippedSentence(report)].concat(skipped);
  return sentences.flatMap((sentence) => (sentence ? wrapped(sentence, width).map(paint.dim) : []));
}

export function gateLines(report: Report, { width, paint, all }: Style): string[] {
  const { gate } = report;
  if (!gate) return [];
  const { texts, rest } = violationTexts(report, all ? Infinity : MOST_LISTED);
  const lead = gate.passed ? gateCoverage(report) : gate.remedy;
  return [paint.bold(paint[gate.passed ? "green" : "red"](gateSentence(gate, report)))].concat(
    lead ? wrapped(printable(lead), width) : [],
    texts.flatMap((text) => wrapped(text, width, INDENT, INDENT + INDENT)),
    rest > 0 ? [`${INDENT}${grouped(rest)} more with --all.`] : [],
    gateNotes(gate).flatMap((sentence) => wrapped(sentence, width)),
  );
}

/** A run's charts say more than one histogram of all its steps. */
function charts(report: Report, situation: Situation, style: Style): string[][] {
  const steps = stepLines(report, style);
  const forward = forwardPassOf(situation);
  const ofRun = forward ? [steps, forwardLines(forward, style)] : [steps];
  return steps.length > 0 || report.recordings ? ofRun : [histogramLines(report, style), ...ofRun];
}

export function renderScan(report: Report, style: Style): Iterable<string> {
  const { width, paint } = style;
  const answer = answerOf(report);
  const situation = situationOfReport(report);
  const gate = gateLines(report, style);
  const hasFailed = report.gate?.passed === false;
  const tensorTables = style.all
    ? report.casts.map(({ id }) => everyTensor(report, id, situation, style))
    : formatRows(report).map((row) => worstTensors(report, row, style));
  return sections(
    answer.alarm ? wrapped(printable(answer.alarm), width, "").map((line) => paint.bold(paint.red(line))) : [],
    titled(titleOf(report), contentsOf(report), style),
    hasFailed ? gate : [],
    answerLines(answer, style),
    formatTable(report, style),
    errorAgainstBits(report, style),
    ...charts(report, situation, style),
    ...tensorTables,
    noteLines(answer, style),
    footer(report, style),
    // A log is read from its end.
    hasFailed ? [paint.bold(paint.red("The gate failed: see the top of this report."))] : gate,
  );
}
