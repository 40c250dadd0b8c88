/** A report that is short enough for a pull-request comment, whatever the model's size. */
import { castLabel } from "../numerics/casts.js";
import type { Report } from "../report/schema.js";
import { clipped, grouped, printable } from "../support/text.js";
import { answerOf, planSentence } from "./answer.js";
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
  warningText,
} from "./summary.js";

const MOST = { tensors: 5, tensorTables: 4, casts: 24, violations: 10, warnings: 5, name: 100, sentence: 600 };

/** Nothing in the text can start markup, a table cell, a link or a mention. */
function plain(text: string): string {
  return printable(clipped(text, MOST.sentence))
    .replace(/[&<>]/g, (character) => ({ "&": "&amp;", "<": "&lt;" })[character] ?? "&gt;")
    .replace(/[\\`*[\]|~$]|(?<![a-z\d])_|_(?![a-z\d])|^[#+=-]|(?<=^\d+)[.)](?= )/gi, "\\$&")
    .replace(/@|#(?=\d)|:(?=\/\/|\w+:)|(?<=www)\./g, "$&&#8203;");
}

function table(headings: string[], rows: string[][]): string {
  return [headings.map(plain), headings.map(() => "---"), ...rows.map((row) => row.map(plain))]
    .map((row) => `| ${row.join(" | ")} |`)
    .join("\n");
}

function bullets(items: string[], total = items.length): string {
  return [...items.map(plain), ...(total > items.length ? [`and ${grouped(total - items.length)} more`] : [])]
    .map((item) => `- ${item}`)
    .join("\n");
}

function gateBlocks({ gate, tensors }: Report): string[] {
  if (!gate) return [];
  const labelOf = labeller(tensors);
  const shown = gate.violations
    .slice(0, MOST.violations)
    .map((violation) => violationText(violation, clipped(labelOf(violation), MOST.name)));
  return [`**${gateSentence(gate)}**`, bullets(shown, gate.violations.length), ...gateNotes(gate).map(plain)];
}

function worstBlocks(report: Report): string[] {
  const labelOf = labeller(report.tensors);
  const failing = report.casts
    .map(({ id }) => ({ id, worst: misfits(report, id) }))
    .filter(({ worst }) => worst.length > 0);
  return failing.slice(0, report.tensors.length > 1 ? MOST.tensorTables : 0).flatMap(({ id, worst }) => {
    const rows = worst
      .slice(0, MOST.tensors)
      .map((tensor) => [
        clipped(labelOf(tensor), MOST.name),
        ...figureCells(tensor.casts[id], tensor.nonzero).slice(0, 5),
      ]);
    const title = `Worst tensors in ${plain(castLabel(id))} (${rows.length} of the ${grouped(worst.length)} that do not fit):`;
    return [title, table(["Tensor", ...FIGURE_HEADINGS.slice(0, 5)], rows)];
  });
}

export function renderMarkdown(report: Report): string[] {
  const { casts, total, warnings } = report;
  const { alarm, headline, details, paste, notes } = answerOf(report);
  const rows = casts
    .slice(0, MOST.casts)
    .map(({ id }) => [castLabel(id), ...figureCells(total.casts[id], total.nonzero)]);
  const blocks = [
    `### precision-scan: ${plain(clipped(titleOf(report), MOST.name))}`,
    alarm && `**${plain(alarm)}**`,
    `**${plain(headline)}** ${details.map(plain).join(" ")}`.trim(),
    paste && `\`\`\`python\n${paste}\n\`\`\``,
    ...gateBlocks(report),
    table(["Format", ...FIGURE_HEADINGS], rows),
    bullets([], casts.length - rows.length),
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
