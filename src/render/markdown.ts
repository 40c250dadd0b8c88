/** A report that is short enough for a pull-request comment, whatever the model's size. */

import type { Report } from "../report/schema.js";
import { sumOf } from "../support/collections.js";
import { clipped, figure, grouped } from "../support/text.js";
import { foldedMisfits, formatNotes, formatRows } from "./evidence.js";
import { bullets, plain, table } from "./markdown-text.js";
import { someSteps, stepWindowText } from "./steps.js";
import { answerOf, planSentence } from "./wording/answer.js";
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
    const rows = shown.map(({ label, figures, nonzero }) => [
      clipped(label, MOST.name),
      ...figureCells(figures, nonzero).slice(0, 5),
    ]);
    const covered = sumOf(shown, ({ tensors }) => tensors);
    const title = `Worst tensors in ${plain(row.label)} (${grouped(covered)} of the ${grouped(row.misfits.length)} that do not fit):`;
    return [title, table(["Tensor", ...FIGURE_HEADINGS.slice(0, 5)], rows)];
  });
}

export function renderMarkdown(report: Report): string[] {
  const { gate, warnings } = report;
  const formats = formatRows(report);
  const { alarm, headline, details, paste, notes } = answerOf(report);
  const rows = formats
    .slice(0, MOST.casts)
    .map(({ label, figures, nonzero }) => [label, ...figureCells(figures, nonzero)]);
  const blocks = [
    `### precision-scan: ${plain(clipped(titleOf(report), MOST.name))}`,
    alarm && `**${plain(alarm)}**`,
    ...(gate?.passed ? [] : gateBlocks(report)),
    `**${plain(headline)}** ${details.map(plain).join(" ")}`.trim(),
    paste && `\`\`\`python\n${paste}\n\`\`\``,
    ...(gate?.passed ? gateBlocks(report) : []),
    rows.length > 0 && table(["Format", ...FIGURE_HEADINGS], rows),
    bullets([], formats.length - rows.length),
    formatNotes(report).map(plain).join(" "),
    ...stepBlocks(report),
    ...worstBlocks(report),
    bullets(notes.map(({ message }) => message)),
    bullets(
      warnings.slice(0, MOST.warnings).map((warning) => `Warning: ${warningText(warning)}`),
      warnings.length,
    ),
    [`${contentsOf(report)}.`, planSentence(report), rolesSentence(report), skippedSentence(report)]
      .flatMap((text) => (text ? plain(text) : []))
      .join(" "),
  ];
  return [`${blocks.filter(Boolean).join("\n\n")}\n`];
}
