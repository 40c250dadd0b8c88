/** A report that is short enough for a pull-request comment, whatever the model's size. */

import type { Assessed } from "../../report/assemble.js";
import type { Report } from "../../report/schema.js";
import { clipped, figure, grouped } from "../../support/text.js";
import { bullets, plain, table } from "../markdown-text.js";
import { worstOf } from "./evidence.js";
import { someSteps, stepWindowText } from "./steps.js";
import { trialBlocks } from "./trial/markdown.js";
import { type ReportView, viewOf } from "./view.js";
import { gateTextOf } from "./wording/gate-text.js";
import { FIGURE_HEADINGS, figureCells, labeller, warningText } from "./wording/summary.js";

const MOST = { tensors: 5, tensorTables: 4, casts: 24, violations: 10, warnings: 5, name: 100 };

function gateBlocks(view: ReportView): string[] {
  const gate = gateTextOf(view, MOST.violations, MOST.name);
  if (!gate) return [];
  const { headline, lead = "", violations, rest, notes } = gate;
  return [`**${headline}** ${plain(lead)}`.trim(), bullets(violations, violations.length + rest), ...notes.map(plain)];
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

function worstBlocks({ report: { tensors }, rows }: ReportView): string[] {
  const failing = rows.filter(({ misfits }) => misfits.length > 0 && tensors.length > 1);
  return failing.slice(0, MOST.tensorTables).flatMap((row) => {
    const { title, groups } = worstOf(row, labeller(tensors), MOST.tensors);
    const body = groups.map(({ label, stats, nonzero }) => [
      clipped(label, MOST.name),
      ...figureCells(stats, nonzero).slice(0, 5),
    ]);
    return [plain(title), table(["Tensor", ...FIGURE_HEADINGS.slice(0, 5)], body)];
  });
}

function answerBlocks(view: ReportView): string[] {
  const { alarm, headline, details, paste } = view.answer;
  const answer = [`**${plain(headline)}** ${details.map(plain).join(" ")}`.trim()];
  if (paste) answer.push(`\`\`\`python\n${paste}\n\`\`\``);
  const gate = gateBlocks(view);
  const blocks = view.report.gate?.passed ? [...answer, ...gate] : [...gate, ...answer];
  return alarm ? [`**${plain(alarm)}**`, ...blocks] : blocks;
}

function formatBlocks({ rows }: ReportView): string[] {
  const body = rows.slice(0, MOST.casts).map(({ label, stats, nonzero }) => [label, ...figureCells(stats, nonzero)]);
  return rows.length > 0 ? [table(["Format", ...FIGURE_HEADINGS], body), bullets([], rows.length - body.length)] : [];
}

export function renderMarkdown(assessed: Assessed): string[] {
  const view = viewOf(assessed);
  const { report, title, contents, answer, rowNotes, footer } = view;
  const warnings = report.warnings.slice(0, MOST.warnings).map((warning) => `Warning: ${warningText(warning)}`);
  const blocks = [
    `### precision-scan: ${plain(clipped(title, MOST.name))}`,
    ...answerBlocks(view),
    ...(view.trial ? trialBlocks(view.trial) : formatBlocks(view)),
    rowNotes.map(plain).join(" "),
    ...stepBlocks(report),
    ...worstBlocks(view),
    bullets(answer.notes.map(({ message }) => message)),
    bullets(warnings, report.warnings.length),
    [`${contents}.`, ...Object.values(footer)].flatMap((text) => (text ? plain(text) : [])).join(" "),
  ];
  return [`${blocks.filter((block) => block !== "").join("\n\n")}\n`];
}
