/** Text and tables that keep within the terminal's width. */

import Table from "cli-table3";
import wrapAnsi from "wrap-ansi";
import { sumOf } from "../../support/collections.js";
import { shortened } from "./short-names.js";
import { widthOf } from "./width.js";

type Paint = (text: string) => string;

export interface Style {
  width: number;
  /** Whether to list everything, and not only what matters most. */
  all: boolean;
  paint: Record<"bold" | "dim" | "red" | "yellow" | "green", Paint>;
}

export const INDENT = "  ";
const GAP = 2;
export type Tone = "good" | "warning" | "bad";
/** A first column is never cut to less. Past that, a table's last columns move to a second table. */
const NARROWEST_NAME = 24;
/** cli-table3 takes over 20 s for the 140,000 rows of a large model, even twenty at a time, so long tables are padded. */
const MOST_TABLE_ROWS = 100;
const NO_BORDERS = Object.fromEntries(
  ["top", "bottom"]
    .flatMap((edge) => ["", "-mid", "-left", "-right"].map((part) => [edge + part, ""]))
    .concat(["left", "left-mid", "mid", "mid-mid", "right", "right-mid", "middle"].map((part) => [part, ""])),
);

/** Breaks at spaces, and inside a word only if it is longer than a line. Later lines start with `hanging`. */
export function wrapped(text: string, width: number, first = INDENT, hanging = " ".repeat(first.length)): string[] {
  if (first.length + widthOf(text) <= width) return [first + text];
  const broken = (part: string, lead: string): string[] =>
    wrapAnsi(part, width - lead.length, { hard: true }).split("\n");
  const whole = text.normalize().trim();
  const [opening] = broken(whole, first);
  const rest = whole.slice(opening.length);
  return [first + opening, ...(rest === "" ? [] : broken(rest.trimStart(), hanging).map((line) => hanging + line))];
}

function laidOut(rows: string[][], widths: number[]): string[] {
  if (rows.length > MOST_TABLE_ROWS) {
    return rows.map((row) =>
      row.map((cell, column) => cell + " ".repeat(widths[column] + GAP - widthOf(cell))).join(""),
    );
  }
  const style = { "padding-left": 0, "padding-right": GAP, head: [], border: [], compact: true };
  const table = new Table({ chars: NO_BORDERS, style, colWidths: widths.map((width) => width + GAP) });
  table.push(...rows);
  return table.toString().split("\n");
}

function widthsOf(rows: string[][]): number[] {
  return rows[0].map((_, column) => rows.reduce((widest, row) => Math.max(widest, widthOf(row[column])), 0));
}

/** Whether the table would be one table, with no name cut. */
export function fitsWhole(rows: string[][], { width }: Style): boolean {
  return INDENT.length + sumOf(widthsOf(rows), (columnWidth) => columnWidth + GAP) - GAP <= width;
}

/** The first column names the row. It is cut short if it must be; no other cell is. */
export function table(headings: string[], body: string[][], style: Style): string[] {
  const rows = [headings, ...body];
  const widths = widthsOf(rows);
  const roomAfter = (columns: number): number =>
    widths.slice(1, columns).reduce((room, width) => room - width - GAP, style.width - INDENT.length);
  let columns = headings.length;
  while (columns > 2 && roomAfter(columns) < Math.min(widths[0], NARROWEST_NAME)) columns--;
  widths[0] = Math.min(widths[0], Math.max(roomAfter(columns), NARROWEST_NAME));
  const names = shortened(
    rows.map(([name]) => name),
    widths[0],
  );
  const shown = rows.map((row, index) => [names[index], ...row.slice(1, columns)]);
  const [heading, ...lines] = laidOut(shown, widths.slice(0, columns)).map((line) => INDENT + line.trimEnd());
  const first = [style.paint.dim(heading)].concat(lines);
  if (columns === headings.length) return first;
  const [restHeadings, ...restBody] = rows.map((row) => [row[0], ...row.slice(columns)]);
  return first.concat("", table(restHeadings, restBody, style));
}

/** Joins the sections that have anything in them, with an empty line between. */
export function* sections(...parts: Iterable<string>[]): Generator<string> {
  let any = false;
  for (const part of parts) {
    let gap: boolean = any;
    for (const line of part) {
      yield gap ? `\n${line}\n` : `${line}\n`;
      gap = false;
      any = true;
    }
  }
}
