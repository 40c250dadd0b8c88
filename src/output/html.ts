/** A view as a page: one file that needs no network. Every text is escaped here. */

import { readFileSync } from "node:fs";
import type { Warning } from "../support/errors.js";
import { builtFile, packageVersion } from "../support/package.js";
import { clipped, grouped } from "../support/text.js";
import { escapeMarkup } from "./markup.js";
import { warningText } from "./report/wording/summary.js";
import type { Cell, Gate, Listing, Meter, Paste, Table, View } from "./view.js";

const POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
export const MOST_LISTED = 100;
const MOST_UNFOLDED = 5;
const LONGEST_TITLE = 200;

export function tag(name: string, content: string | undefined, className?: string): string {
  return content ? `<${name}${className ? ` class="${className}"` : ""}>${escapeMarkup(content)}</${name}>` : "";
}

export function paragraphs(sentences: (string | undefined)[] = [], className?: string): string {
  return sentences.map((sentence) => tag("p", sentence, className)).join("");
}

/** `rest` counts those that were left out before. */
export function list(items: string[] = [], rest = 0): string {
  const shown = items.slice(0, MOST_LISTED);
  const more = items.length - shown.length + rest;
  if (more > 0) shown.push(`and ${grouped(more)} more, in the JSON`);
  return shown.length > 0 ? `<ul>${shown.map((item) => tag("li", item)).join("")}</ul>` : "";
}

export function folded(summary: string | undefined, content: string): string {
  return content && `<details>${tag("summary", summary)}${content}</details>`;
}

/** The first few are in sight. */
export function longList(items: string[], rest = 0): string {
  const later = items.slice(MOST_UNFOLDED);
  return list(items.slice(0, MOST_UNFOLDED)) + folded(`${grouped(later.length + rest)} more`, list(later, rest));
}

/** `note` says how to read the content. Without content there is no section. */
export function section(id: string, title: string | undefined, note: string | undefined, content: string): string {
  return content && `<section id="${id}">${tag("h2", title)}${tag("p", note, "note")}${content}</section>\n`;
}

function meterMarkup({ error, limit, withFix }: Meter, tone = ""): string {
  const place = (share: number): string => `${Math.round(Math.min(Math.max(share, 0), 1) * 100)}%`;
  const dot = withFix === undefined ? "" : `<i style="left: ${place(withFix)}"></i>`;
  return `<span class="meter ${tone}" style="--error: ${place(error)}; --limit: ${place(limit)}">${dot}</span>`;
}

function cellMarkup(cell: Cell): string {
  if (typeof cell === "string") return escapeMarkup(cell);
  const { text, tone, isAdvised, meter } = cell;
  if (meter) return meterMarkup(meter, tone);
  if (tone) return tag("span", text, `verdict ${tone}`);
  return escapeMarkup(text) + (isAdvised ? ` ${tag("small", "advised", "badge")}` : "");
}

/** On a narrow screen a cell stands under its row's name, with its heading before it. */
export function table(name: string, { headings, rows }: Table): string {
  if (rows.length === 0) return "";
  const top = headings.map((heading) => `<th scope="col">${escapeMarkup(heading)}</th>`);
  const cellOf = (cell: Cell, column: number): string =>
    column === 0
      ? `<th scope="row">${cellMarkup(cell).replace(/[.,](?=\D)/g, "$&<wbr>")}</th>`
      : `<td data-heading="${escapeMarkup(headings[column])}">${cellMarkup(cell)}</td>`;
  const body = rows.map((row) => `<tr>${row.map(cellOf).join("")}</tr>`);
  return `<div class="scroll"><table class="figures" aria-label="${escapeMarkup(name)}"><thead><tr>${top.join("")}</tr></thead>
<tbody>${body.join("\n")}</tbody></table></div>`;
}

export function listingSection(id: string, listing: Listing, note?: string, more = ""): string {
  const { title = "", rest, notes, remarks } = listing;
  return section(id, title, note, table(title, listing) + list(remarks, rest) + paragraphs(notes, "note") + more);
}

export function pasteMarkup({ caption, code }: Paste): string {
  const lines = code.split("\n").map(escapeMarkup).join("\n");
  return `${tag("p", caption)}<div class="paste"><button type="button" hidden>Copy</button><pre>${lines}\n</pre></div>`;
}

export function findingsSection({ findings = [] }: View, warnings: Warning[]): string {
  const texts = findings.map(({ severity, message }) => (severity === "info" ? message : `Warning: ${message}`));
  const content = list(texts) + longList(warnings.map((warning) => `Warning: ${warningText(warning)}`));
  return section("findings", "Findings", undefined, content);
}

function card(name: string, tone: string, headline: string, content: string): string {
  return `<section class="card ${tone}" aria-label="${name}">${tag("p", headline, "headline")}${content}</section>`;
}

function gateCard({ passed, headline, lead, violations, rest, notes }: Gate): string {
  const content = tag("p", lead, passed ? undefined : "remedy") + longList(violations, rest) + paragraphs(notes);
  return card("Gate", passed ? "good" : "bad", headline, content);
}

function built(name: string): string {
  return readFileSync(builtFile(name), "utf8");
}

/** All that comes before the evidence. `name` tells the page from others among a browser's tabs. */
export function pageStart(view: View, name: string, ownStyleSheet?: string): string {
  const { gate, headline } = view;
  const hasFailed = gate?.passed === false;
  const cards = [card("Answer", view.tone, headline, paragraphs(view.details) + tag("pre", view.paste))];
  if (gate) cards.splice(hasFailed ? 0 : 1, 0, gateCard(gate));
  const title = clipped(`${hasFailed ? "✕ " : ""}${name}: ${headline}`, LONGEST_TITLE);
  return `<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${POLICY}"><link rel="icon" href="data:,">
<title>${escapeMarkup(title)} · precision-scan</title><style>${built("page.css")}${ownStyleSheet ? built(ownStyleSheet) : ""}</style></head>
<body><main><header>${tag("h1", view.title)}${tag("p", view.facts, "note")}</header>
${tag("p", view.alarm, "card bad alarm")}${cards.join("\n")}\n`;
}

export function pageEnd({ notes }: View, more = ""): string {
  return `<footer>${paragraphs(notes)}${more}<p>Made by precision-scan ${packageVersion()}.</p></footer></main>
<script type="module">${built("page.js")}</script></body></html>\n`;
}
