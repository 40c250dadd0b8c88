/** A report that is short enough for a pull-request comment, whatever the model's size. */

import type { Report } from "../../report/schema.js";
import { sumOf } from "../../support/collections.js";
import { clipped, figure, grouped } from "../../support/text.js";
import { bullets, plain, table } from "../markdown-text.js";
import { foldedMisfits, formatNotes, formatRows } from "./evidence.js";
import { someSteps, stepWindowText } from "./steps.js";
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
  warningText,
} from "./wording/summary.js";

const MOST = { tensors: 5, tensorTables: 4, casts: 24, violations: 10, warnings: 5, name: 100 };

function gateBlocks(report: Report): string[] {
  const { gate } = report;
  if (!gate) return [];
  const { texts, rest } = violationTexts(report, MOST.violations, MOST.name);
  const lead = plain((gate.passed ? gateCoverage(report) : gate.remedy) ?? "");
  return [
    `**${gateSentence(gate, report)}** ${lead}`.trim(),
    bullets(texts, texts.length + rest),
    ...gateNotes(gate).map(plain),
  ];
}

function stepBlocks({ advice: { steps = [] } }: Report): string[] {
  if (steps.length < 2) return [];
  const shown = someSteps(steps);
  const rows = shown.map((step) => [
    grouped(step.step),
    stepWindowText(step),
    figure(step.maxAbs),
    grouped(step.nonFinite),
  ]);
  return [table(["Step", "FP16's window", "Largest", "NaN or Inf"], rows), bullets([], steps.length - shown.length)];
}

function worstBlocks(report: Report): string[] {
  const labelOf = labeller(report.tensors);
  const failing = formatRows(report).filter(({ misfits, superseded }) => misfits.length > 0 && !superseded);
  return failing.slice(0, report.tensors.length > 1 ? MOST.tensorTables : 0).flatMap((row) => {
    const shown = foldedMisfits(row, labelOf).slice(0, MOST.tensors);
    const rows = shown.map(({ label, stats, nonzero }) => [
      clipped(label, MOST.name),
      ...figureCells(stats, nonzero).slice(0, 5),
    ]);
    const covered = sumOf(shown, ({ tensors }) => tensors);
    const title = `Worst tensors in ${plain(row.label)} (${grouped(covered)} of the ${grouped(row.misfits.length)} that do not fit):`;
    return [title, table(["Tensor", ...FIGURE_HEADINGS.slice(0, 5)], rows)];
  });
}

function answerBlocks(report: Report, { alarm, headline, details, paste }: Answer): string[] {
  const answer = [`**${plain(headline)}** ${details.map(plain).join(" ")}`.trim()];
  if (paste) answer.push(`\`\`\`python\n${paste}\n\`\`\``);
  const gate = gateBlocks(report);
  const blocks = report.gate?.passed ? [...answer, ...gate] : [...gate, ...answer];
  return alarm ? [`**${plain(alarm)}**`, ...blocks] : blocks;
}

function formatBlocks(report: Report): string[] {
  const formats = formatRows(report);
  const rows = formats.slice(0, MOST.casts).map(({ label, stats, nonzero }) => [label, ...figureCells(stats, nonzero)]);
  const notes = formatNotes(report).map(plain).join(" ");
  if (rows.length === 0) return [notes];
  return [table(["Format", ...FIGURE_HEADINGS], rows), bullets([], formats.length - rows.length), notes];
}

export function renderMarkdown(report: Report): string[] {
  const answer = answerOf(report);
  const warnings = report.warnings.slice(0, MOST.warnings).map((warning) => `Warning: ${warningText(warning)}`);
  const footer = [`${contentsOf(report)}.`, planSentence(report), rolesSentence(report), skippedSentence(report)];
  const blocks = [
    `### precision-scan: ${plain(clipped(titleOf(report), MOST.name))}`,
    ...answerBlocks(report, answer),
    ...formatBlocks(report),
    ...stepBlocks(report),
    ...worstBlocks(report),
    bullets(answer.notes.map(({ message }) => message)),
    bullets(warnings, report.warnings.length),
    footer.flatMap((text) => (text ? plain(text) : [])).join(" "),
  ];
  return [`${blocks.filter((block) => block !== "").join("\n\n")}\n`];
}
