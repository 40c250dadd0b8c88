/** A view as Markdown, short enough for a pull-request comment whatever the model's size. */

import type { Warning } from "../support/errors.js";
import { clipped, grouped, printable } from "../support/text.js";
import { warningText } from "./report/wording/summary.js";
import { shellLine } from "./shell.js";
import { type Gate, type Listing, textOf, type ViewOf, withColumns } from "./view.js";

const MOST = { rows: 20, tables: 8, pastes: 4, name: 100, sentence: 600 };

/** Nothing in the text can start markup, a table cell, a link or a mention. */
function plain(text: string, most: number = MOST.sentence): string {
  return printable(clipped(text, most))
    .replace(/[&<>]/g, (character) => ({ "&": "&amp;", "<": "&lt;" })[character] ?? "&gt;")
    .replace(/[\\`*[\]|~$]|(?<![a-z\d])_|_(?![a-z\d])|^[#+=-]|(?<=^\d+)[.)](?= )/gi, "\\$&")
    .replace(/@|#(?=\d)|:(?=\/\/|\w+:)|(?<=www)\./g, "$&&#8203;");
}

function paragraph(lead: string | undefined, sentences: (string | undefined)[] = []): string {
  const texts = sentences.flatMap((sentence) => (sentence ? plain(sentence) : []));
  return (lead ? [`**${plain(lead)}**`, ...texts] : texts).join(" ");
}

/** `rest` counts those that were left out before. */
function bullets(items: string[], rest = 0): string {
  const shown = items.slice(0, MOST.rows).map((item) => plain(item));
  const more = items.length - shown.length + rest;
  return (more > 0 ? [...shown, `and ${grouped(more)} more`] : shown).map((item) => `- ${item}`).join("\n");
}

function listingBlocks(listing: Listing): string[] {
  const { title, rest, notes, remarks = [] } = listing;
  const { headings, rows } = withColumns(listing, Boolean);
  if (rows.length === 0) return [bullets(remarks)];
  const texts = [headings, ...rows].map((row) => row.map((cell) => plain(textOf(cell), MOST.name)));
  const ruler = headings.map(() => "---");
  const lines = texts.toSpliced(1, 0, ruler).map((row) => `| ${row.join(" | ")} |`);
  return [paragraph(title), lines.join("\n"), bullets([], rest), paragraph(undefined, notes), bullets(remarks)];
}

function gateBlocks({ headline, lead, violations, rest, notes }: Gate): string[] {
  return [paragraph(headline, [lead]), bullets(violations, rest), paragraph(undefined, notes)];
}

/** The fence is longer than any run of backticks in the code, so that a name in it cannot end the block. */
function fenced(code: string): string {
  const longest = (code.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}python\n${code}\n${fence}`;
}

export function markdownOf<Result>(result: Result, viewOf: ViewOf<Result>, warnings: Warning[]): string[] {
  const view = viewOf(result, MOST.rows);
  const { gate, paste, commands = [], pastes = [], findings = [] } = view;
  const answer = [paragraph(view.headline, view.details), paste ? fenced(paste) : ""];
  const verdict = gate ? gateBlocks(gate) : [];
  const listings = [...view.listings, ...(view.further?.() ?? [])]
    .flatMap((part) => (Array.isArray(part) ? [] : part))
    .filter(({ rows, remarks = [] }) => rows.length > 0 || remarks.length > 0);
  const blocks = [
    `### precision-scan: ${plain(view.title, MOST.name)}`,
    paragraph(view.alarm),
    ...(gate?.passed ? [...answer, ...verdict] : [...verdict, ...answer]),
    ...listings.slice(0, MOST.tables).flatMap(listingBlocks),
    listings.length > MOST.tables ? "The JSON report has more." : "",
    paragraph(undefined, view.remarks),
    ...commands.flatMap(({ title, words }) => [`${plain(title)}:`, `    ${shellLine(words)}`]),
    ...pastes.slice(0, MOST.pastes).flatMap(({ caption, code }) => [plain(caption), fenced(code)]),
    bullets(findings.map(({ message }) => message)),
    bullets(warnings.map((warning) => `Warning: ${warningText(warning)}`)),
    paragraph(undefined, [`${view.facts}.`, ...view.notes]),
  ];
  return [`${blocks.filter((block) => block !== "").join("\n\n")}\n`];
}
