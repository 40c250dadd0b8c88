/** What a command says of its result, worded once, and laid out here for the terminal or for Markdown. */

import type { Warning } from "../support/errors.js";
import { counted, grouped } from "../support/text.js";
import { bullets, table as markdownTable, plain } from "./markdown-text.js";
import { warningText } from "./report/wording/summary.js";
import { shellLine, shellLines } from "./shell.js";
import { headline, INDENT, type Style, sections, type Tone, table, titled, wrapped } from "./terminal/layout.js";

export interface Listing {
  title?: string;
  headings: string[];
  rows: string[][];
  /** How many rows were left off. */
  rest?: number;
}

export interface Answer {
  tone: Tone;
  headline: string;
  /** Sentences, the most useful first. In the terminal those that do not fit the answer's lines follow the tables. */
  details: string[];
}

export interface View extends Answer {
  title: string;
  facts: string;
  listings: Listing[];
  /** Lines to paste, each with what it does. */
  commands?: { title: string; words: string[] }[];
  /** Absent without a gate. */
  violations?: string[];
  /** What the answer covers and rests on. */
  notes: (string | undefined)[];
}

/** `most` is how many rows of a long table there is room for. */
export type ViewOf<Result> = (result: Result, most: number) => View;

const ANSWER_LINES = 3;
const MOST_LISTED = { terminal: 10, markdown: 20 };

export function firstRows<T>(items: T[], most: number, rowOf: (item: T) => string[]): Pick<Listing, "rows" | "rest"> {
  return { rows: items.slice(0, most).map(rowOf), rest: Math.max(items.length - most, 0) };
}

export function mostListed({ all }: Style): number {
  return all ? Infinity : MOST_LISTED.terminal;
}

function gateSentence({ length }: string[]): string {
  return length === 0 ? "Gate passed." : `Gate failed: ${counted(length, "violation")}.`;
}

function restLines(rest: number): string[] {
  return rest > 0 ? [`${INDENT}${grouped(rest)} more with --all.`] : [];
}

export function gateLines({ violations }: View, style: Style): string[] {
  if (!violations) return [];
  const shown = violations.slice(0, mostListed(style));
  return headline(gateSentence(violations), violations.length > 0 ? "bad" : "good", style).concat(
    shown.flatMap((text) => wrapped(text, style.width, `${INDENT}- `)),
    restLines(violations.length - shown.length),
  );
}

function listingLines({ title, headings, rows, rest = 0 }: Listing, style: Style): string[] {
  if (rows.length === 0) return [];
  return (title ? wrapped(title, style.width) : []).concat(table(headings, rows, style), restLines(rest));
}

export function terminalOf(view: View, style: Style): Iterable<string> {
  const linesOf = (text: string | undefined): string[] => (text ? wrapped(text, style.width) : []);
  const opening = headline(view.headline, view.tone, style);
  const answerWith = (count: number): string[] => [...opening, ...linesOf(view.details.slice(0, count).join(" "))];
  let fitting = 0;
  while (fitting < view.details.length && answerWith(fitting + 1).length <= ANSWER_LINES) fitting++;
  return sections(
    titled(view.title, view.facts, style),
    answerWith(fitting),
    ...view.listings.map((listing) => listingLines(listing, style)),
    view.details.slice(fitting).flatMap(linesOf),
    (view.commands ?? []).flatMap(({ title, words }) => [...linesOf(`${title}:`), ...shellLines(words, style.width)]),
    gateLines(view, style),
    view.notes.flatMap(linesOf).map(style.paint.dim),
  );
}

function listingBlocks({ title, headings, rows, rest }: Listing): string[] {
  return rows.length > 0 ? [title ? `${plain(title)}:` : "", markdownTable(headings, rows), bullets([], rest)] : [];
}

/** Short enough for a pull-request comment or a model card. */
export function markdownOf<Result extends { warnings: Warning[] }>(result: Result, viewOf: ViewOf<Result>): string[] {
  const view = viewOf(result, MOST_LISTED.markdown);
  const someOf = (texts: string[]): string => bullets(texts.slice(0, MOST_LISTED.markdown), texts.length);
  const blocks = [
    `### precision-scan: ${plain(view.title)}`,
    `**${plain(view.headline)}** ${view.details.map(plain).join(" ")}`.trim(),
    ...(view.violations ? [`**${gateSentence(view.violations)}**`, someOf(view.violations)] : []),
    ...view.listings.flatMap(listingBlocks),
    ...(view.commands ?? []).flatMap(({ title, words }) => [`${plain(title)}:`, `    ${shellLine(words)}`]),
    someOf(result.warnings.map((warning) => `Warning: ${warningText(warning)}`)),
    [`${view.facts}.`, ...view.notes].flatMap((text) => (text ? plain(text) : [])).join(" "),
  ];
  return [`${blocks.filter((block) => block !== "").join("\n\n")}\n`];
}
