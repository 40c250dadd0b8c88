/** A report in the terminal: the answer first, and the evidence below it. */
import type { CastFigures, Verdict } from "../../measure/figures.js";
import { castLabel } from "../../numerics/casts.js";
import { standings } from "../../report/advice/choice.js";
import type { Report, Tensor } from "../../report/schema.js";
import { type Situation, situationOfReport } from "../../report/situation.js";
import { counted, figure, grouped, printable, quoted, valueAt } from "../../support/text.js";
import { type Answer, answerOf, planSentence } from "../answer.js";
import {
  contentsOf,
  FIGURE_HEADINGS,
  figureCells,
  gateNotes,
  gateSentence,
  labeller,
  misfits,
  rolesSentence,
  skippedSentence,
  titleOf,
  violationText,
} from "../summary.js";
import { histogramLines } from "./histogram.js";
import { headline, INDENT, type Style, sections, table, titled, wrapped } from "./layout.js";

const MOST_LISTED = 10;
const MOST_NOTES = 4;
const TENSOR_HEADINGS = ["Tensor", "Verdict", "Overflow", "Underflow", "Subnormal", "L2 error"];
const COLOURS = { exact: "green", fits: "green", degraded: "yellow", overflow: "red" } as const satisfies Record<
  Verdict,
  string
>;

function paintedCells(figures: CastFigures, nonzero: number, { paint }: Style): string[] {
  return figureCells(figures, nonzero).with(0, paint[COLOURS[figures.verdict]](figures.verdict));
}

function answerLines(answer: Answer, style: Style): string[] {
  return [
    ...headline(answer.headline, answer.tone, style),
    ...answer.details.flatMap((detail) => wrapped(printable(detail), style.width)),
    ...(answer.paste ? ["", `${INDENT}${INDENT}${answer.paste}`] : []),
  ];
}

function formatTable({ casts, total }: Report, style: Style): string[] {
  const rows = casts.map(({ id }) => [castLabel(id), ...paintedCells(total.casts[id], total.nonzero, style)]);
  return table(["Format", ...FIGURE_HEADINGS], rows, style);
}

/** For comparing recipes, and for choosing when nothing qualifies. */
function errorAgainstBits(report: Report, situation: Situation, style: Style): string[] {
  const { casts } = situation;
  const undecided = !report.advice.recommended && casts.length > 1;
  if (!undecided && !casts.some(({ scaling }) => scaling)) return [];
  const rows = standings({ ...situation, usableWindow: undefined })
    .sort((left, right) => left.worstError - right.worstError || left.cast.bitsPerValue - right.cast.bitsPerValue)
    .map(({ cast, worstError }) => {
      const l2 = report.total.casts[cast.id].error?.l2 ?? Infinity;
      // One mark for each octave of error above 2^-16.
      const marks = l2 === 0 ? 0 : Math.min(Math.max(Math.round(16 + Math.log2(l2)), 1), 16);
      return [castLabel(cast.id), String(cast.bitsPerValue), figure(worstError), figure(l2), "■".repeat(marks)];
    });
  const headings = ["Format", "Bits per value", "Worst tensor", "L2 error", "(log scale)"];
  return [`${INDENT}Error against bits, lowest error first`, ...table(headings, rows, style)];
}

function firstOverflowLines(tensors: Tensor[], id: string, { width }: Style): string[] {
  const tensor = tensors.find(({ casts }) => !casts[id].error);
  const first = tensor?.casts[id].firstOverflow;
  if (!tensor || !first) return [];
  return wrapped(`The first ${castLabel(id)} overflow in ${quoted(tensor.name)} is ${valueAt(first)}.`, width);
}

function tensorTable(report: Report, id: string, { negligible }: Situation, style: Style): string[] {
  const candidates = style.all ? report.tensors : misfits(report, id);
  const shown = style.all ? candidates : candidates.slice(0, MOST_LISTED);
  // The table of formats has all the figures of a lone tensor.
  if (shown.length === 0 || (report.tensors.length === 1 && !style.all)) return firstOverflowLines(shown, id, style);
  const labelOf = labeller(report.tensors);
  const rows = shown.map((tensor) => {
    const cells = paintedCells(tensor.casts[id], tensor.nonzero, style);
    const isNoise = negligible.has(tensor) && tensor.casts[id].verdict === "degraded";
    return [labelOf(tensor), isNoise ? "noise" : cells[0], ...cells.slice(1, 5)];
  });
  // A column of zeros would take the room that long names need.
  const used = TENSOR_HEADINGS.map((_, column) => column < 2 || column > 4 || rows.some((row) => row[column] !== "0"));
  const [headings, ...body] = [TENSOR_HEADINGS, ...rows].map((row) => row.filter((_, column) => used[column]));
  const rest =
    candidates.length > shown.length
      ? `: ${shown.length} of the ${grouped(candidates.length)} that do not fit (--all lists every tensor)`
      : "";
  const title = `${style.all ? "Every tensor" : "Worst tensors"} in ${castLabel(id)}${rest}`;
  return wrapped(title, style.width).concat(table(headings, body, style), firstOverflowLines(shown, id, style));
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

export function gateLines({ gate, tensors }: Report, { width, paint, all }: Style): string[] {
  if (!gate) return [];
  const labelOf = labeller(tensors);
  const shown = all ? gate.violations : gate.violations.slice(0, 2 * MOST_LISTED);
  const rest = gate.violations.length - shown.length;
  return [paint.bold(paint[gate.passed ? "green" : "red"](gateSentence(gate)))].concat(
    shown.flatMap((violation) => wrapped(violationText(violation, labelOf(violation)), width, INDENT, INDENT + INDENT)),
    rest > 0 ? [`${INDENT}${grouped(rest)} more with --all.`] : [],
    gateNotes(gate).flatMap((sentence) => wrapped(sentence, width)),
  );
}

export function renderScan(report: Report, style: Style): Iterable<string> {
  const answer = answerOf(report);
  const situation = situationOfReport(report);
  return sections(
    answer.alarm
      ? wrapped(printable(answer.alarm), style.width, "").map((line) => style.paint.bold(style.paint.red(line)))
      : [],
    titled(titleOf(report), contentsOf(report), style),
    answerLines(answer, style),
    report.gate?.passed === false ? headline("The gate failed: see the end of this report.", "bad", style) : [],
    formatTable(report, style),
    errorAgainstBits(report, situation, style),
    histogramLines(report, situation.casts, style),
    ...report.casts.map(({ id }) => tensorTable(report, id, situation, style)),
    noteLines(answer, style),
    footer(report, style),
    gateLines(report, style),
  );
}
