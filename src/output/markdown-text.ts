/** Markdown in which text from a user's file stays text. */
import { clipped, grouped, printable } from "../support/text.js";

const LONGEST_SENTENCE = 600;

/** Nothing in the text can start markup, a table cell, a link or a mention. */
export function plain(text: string): string {
  return printable(clipped(text, LONGEST_SENTENCE))
    .replace(/[&<>]/g, (character) => ({ "&": "&amp;", "<": "&lt;" })[character] ?? "&gt;")
    .replace(/[\\`*[\]|~$]|(?<![a-z\d])_|_(?![a-z\d])|^[#+=-]|(?<=^\d+)[.)](?= )/gi, "\\$&")
    .replace(/@|#(?=\d)|:(?=\/\/|\w+:)|(?<=www)\./g, "$&&#8203;");
}

export function table(headings: string[], rows: string[][]): string {
  return [headings.map(plain), headings.map(() => "---"), ...rows.map((row) => row.map(plain))]
    .map((row) => `| ${row.join(" | ")} |`)
    .join("\n");
}

export function bullets(items: string[], total = items.length): string {
  return [...items.map(plain), ...(total > items.length ? [`and ${grouped(total - items.length)} more`] : [])]
    .map((item) => `- ${item}`)
    .join("\n");
}
