/** A view in the terminal: the answer first, and the evidence below it. */

import { counted, grouped, printable } from "../../support/text.js";
import { shellLines } from "../shell.js";
import { type Cell, type Gate, type Listing, type Table, type View, withColumns } from "../view.js";
import { fitsWhole, INDENT, type Style, sections, type Tone, table, wrapped } from "./layout.js";
import { widthOf } from "./width.js";

const MOST = { rows: 10, findings: 4, answerLines: 3 };
const COLOURS = { good: "green", warning: "yellow", bad: "red" } as const;

export function mostListed({ all }: Style): number {
  return all ? Infinity : MOST.rows;
}

function sentences(texts: (string | undefined)[], { width }: Style, lead = INDENT): string[] {
  return texts.flatMap((text) => (text ? wrapped(printable(text), width, lead) : []));
}

function headline(text: string | undefined, tone: Tone, style: Style, lead = INDENT): string[] {
  return sentences([text], style, lead).map((line) => style.paint.bold(style.paint[COLOURS[tone]](line)));
}

/** A line breaks between two facts rather than inside one. */
function titleLines({ title, facts }: View, { width, paint }: Style): string[] {
  const filled = [`${title} `];
  for (const fact of facts.split(/(?<=,) /)) {
    const longer = `${filled.at(-1)} ${fact}`;
    if (widthOf(longer) <= width) filled[filled.length - 1] = longer;
    else filled.push(INDENT + fact);
  }
  const lines = filled.flatMap((line, index) => wrapped(line.trim(), width, index > 0 ? INDENT : "", INDENT));
  return lines[0].startsWith(title) ? lines.with(0, paint.bold(title) + lines[0].slice(title.length)) : lines;
}

function restLines(rest = 0): string[] {
  return rest > 0 ? [`${INDENT}${grouped(rest)} more with --all.`] : [];
}

export function gateLines(gate: Gate | undefined, style: Style): string[] {
  if (!gate) return [];
  return headline(gate.headline, gate.passed ? "good" : "bad", style, "").concat(
    sentences([gate.lead], style),
    gate.violations.flatMap((text) => wrapped(text, style.width, INDENT, INDENT + INDENT)),
    restLines(gate.rest),
    sentences(gate.notes, style),
  );
}

function painted(cell: Cell, { paint }: Style): string {
  if (typeof cell === "string") return cell;
  return cell.tone ? paint[COLOURS[cell.tone]](cell.text) : cell.text;
}

/** The first version that fits whole, or else the briefest. */
function tableLines(versions: Table[], style: Style): string[] {
  const texts = versions.map((version) => {
    const { headings, rows } = withColumns(version, Boolean);
    return { headings, body: rows.map((row) => row.map((cell) => painted(cell, style))) };
  });
  const fitting = texts.slice(0, -1).find(({ headings, body }) => fitsWhole([headings, ...body], style));
  const { headings, body } = fitting ?? texts[texts.length - 1];
  return table(headings, body, style);
}

function listingSections(listing: Listing, style: Style): string[][] {
  const { title, rows, briefer = [], rest, notes = [], remarks = [] } = listing;
  if (rows.length === 0) return [sentences(remarks, style)];
  const lines = sentences([title], style)
    .map(style.paint.bold)
    .concat(tableLines([listing, ...briefer], style), restLines(rest), sentences(notes, style).map(style.paint.dim));
  return [lines, sentences(remarks, style)];
}

function findingLines({ findings = [] }: View, style: Style): string[] {
  const shown = style.all ? findings : findings.slice(0, MOST.findings);
  const lines = shown.flatMap(({ severity, message }) => {
    if (severity === "info") return sentences([message], style, `${INDENT}- `);
    const [first, ...rest] = sentences([message], style, `${INDENT}! `);
    return [first.replace("!", style.paint.yellow("!")), ...rest];
  });
  const rest = findings.length - shown.length;
  return rest > 0 ? [...lines, `${INDENT}${counted(rest, "more finding")} with --all.`] : lines;
}

/** The details for which there is no room before the tables follow them. */
function answerLines(view: View, style: Style): { before: string[]; after: string[] } {
  const before = headline(view.headline, view.tone, style);
  const after: string[] = [];
  for (const detail of view.details) {
    const lines = sentences([detail], style);
    (before.length + lines.length <= MOST.answerLines ? before : after).push(...lines);
  }
  return { before, after };
}

export function terminalOf(view: View, style: Style): Iterable<string> {
  const { gate, paste, remarks = [], commands = [], pastes = [], morePastes = [] } = view;
  const { before, after } = answerLines(view, style);
  const hasFailed = gate?.passed === false;
  const hint = morePastes.length > 0 && !style.all ? "--all prints the fixes of the other recipes." : undefined;
  return sections(
    headline(view.alarm, "bad", style, ""),
    titleLines(view, style),
    hasFailed ? gateLines(gate, style) : [],
    before,
    paste ? [INDENT + INDENT + paste] : [],
    ...view.listings.flatMap((listing) => listingSections(listing, style)),
    [...after, ...sentences(remarks, style)],
    ...(view.further?.(style) ?? []).flatMap((part) => (Array.isArray(part) ? [part] : listingSections(part, style))),
    commands.flatMap(({ title, words }) => [...sentences([`${title}:`], style), ...shellLines(words, style.width)]),
    // Python minds its indentation and its line breaks, so the code gets none of ours.
    ...(style.all ? [...pastes, ...morePastes] : pastes).flatMap(({ caption, code }) => [
      sentences([caption], style),
      code.split("\n"),
    ]),
    findingLines(view, style),
    sentences([...view.notes, hint], style).map(style.paint.dim),
    // A log is read from its end.
    hasFailed ? headline("The gate failed: see the top of this report.", "bad", style, "") : gateLines(gate, style),
  );
}
