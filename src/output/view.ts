/** What a command says of its result. It is worded once, and laid out for the terminal, Markdown or a page. */

import { counted } from "../support/text.js";
import type { Style, Tone } from "./terminal/layout.js";

/** A bar on the page. Each place is a share of its length. */
export interface Meter {
  error: number;
  limit: number;
  withFix?: number;
}

export type Cell = string | { text: string; tone?: Tone; isAdvised?: boolean; meter?: Meter };

export interface Table {
  headings: string[];
  rows: Cell[][];
}

export interface Listing extends Table {
  title?: string;
  /** The same in ever fewer characters, for a narrow terminal. */
  briefer?: Table[];
  /** How many rows were left off. */
  rest?: number;
  /** What a reader needs to know of the table. */
  notes?: string[];
  /** What it shows, in sentences. They are said even if it has no rows. */
  remarks?: string[];
}

export interface Answer {
  /** What is already wrong with the input, such as NaN. It comes before everything else. */
  alarm?: string;
  tone: Tone;
  headline: string;
  /** Sentences, the most useful first. In the terminal those that do not fit the answer's lines follow the tables. */
  details: string[];
  /** One line of Python. */
  paste?: string;
  /** Those that the lines above do not already give. */
  findings?: { severity: string; message: string }[];
}

export interface Gate {
  passed: boolean;
  headline: string;
  /** What a pass covered, or what would mend a failure. */
  lead?: string;
  violations: string[];
  /** How many violations those leave out. */
  rest: number;
  notes: string[];
}

/** Python, with what it does. */
export interface Paste {
  caption: string;
  code: string;
}

export interface View extends Answer {
  title: string;
  facts: string;
  gate?: Gate;
  /** What the answer rests on. */
  listings: Listing[];
  /** Sentences that follow those, however much room the answer has. */
  remarks?: string[];
  /** More evidence. Given a terminal's style, it includes the lines of charts. A page draws its own. */
  further?(style?: Style): (Listing | string[])[];
  commands?: { title: string; words: string[] }[];
  pastes?: Paste[];
  /** The fixes of other recipes, which are shown only on request. */
  morePastes?: Paste[];
  /** What the answer covers and rests on. */
  notes: (string | undefined)[];
}

/** `most` is how many rows of a long table there is room for. With --all it is Infinity. */
export type ViewOf<Result> = (result: Result, most: number) => View;

/** What gives the file for each extension that `-o` takes. It is in pieces, since it can exceed the longest string. */
export type OutputKinds<Result> = Partial<Record<`.${string}`, (result: Result) => Promise<Iterable<string>>>>;

export function firstRows<T>(items: T[], most: number, rowOf: (item: T) => Cell[]): Pick<Listing, "rows" | "rest"> {
  return { rows: items.slice(0, most).map(rowOf), rest: Math.max(items.length - most, 0) };
}

/** Undefined violations mean that there is no gate. */
export function gateOf(violations: string[] | undefined, most: number): Gate | undefined {
  if (!violations) return undefined;
  const passed = violations.length === 0;
  const headline = passed ? "Gate passed." : `Gate failed: ${counted(violations.length, "violation")}.`;
  const shown = violations.slice(0, most);
  return { passed, headline, violations: shown, rest: violations.length - shown.length, notes: [] };
}

export function textOf(cell: Cell): string {
  return typeof cell === "string" ? cell : cell.text;
}

/** With only the columns in which some cell says something. */
export function withColumns({ headings, rows }: Table, says: (text: string, column: number) => boolean): Table {
  const isKept = headings.map((_, column) => rows.some((row) => says(textOf(row[column]), column)));
  const kept = <T>(row: T[]): T[] => row.filter((_, column) => isKept[column]);
  return { headings: kept(headings), rows: isKept.includes(false) ? rows.map(kept) : rows };
}
