/** The markup that the HTML reports share. Every text is escaped here. */
import { readFileSync } from "node:fs";
import { builtFile } from "../support/package.js";
import { grouped } from "../support/text.js";
import { escapeMarkup } from "./markup.js";

const POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

export function tag(name: string, content: string | undefined, className?: string): string {
  return content ? `<${name}${className ? ` class="${className}"` : ""}>${escapeMarkup(content)}</${name}>` : "";
}

export function list(items: string[], total = items.length): string {
  const shown =
    total > items.length ? [...items, `and ${grouped(total - items.length)} more, in the JSON report`] : items;
  return shown.length > 0 ? `<ul>${shown.map((item) => tag("li", item)).join("")}</ul>` : "";
}

export function folded(summary: string | undefined, content: string): string {
  return content ? `<details>${tag("summary", summary)}${content}</details>` : tag("p", summary);
}

/** The rows are markup. On a narrow screen a cell stands under its row's name, with its heading before it. */
export function table(name: string, headings: string[], rows: string[][]): string {
  const top = headings.map((heading) => `<th scope="col">${escapeMarkup(heading)}</th>`);
  const cell = (content: string, column: number): string =>
    `<td data-heading="${escapeMarkup(headings[column + 1])}">${content}</td>`;
  const body = rows.map(([label, ...cells]) => `<tr><th scope="row">${label}</th>${cells.map(cell).join("")}</tr>`);
  return `<div class="scroll"><table class="figures" aria-label="${name}"><thead><tr>${top.join("")}</tr></thead>
<tbody>${body.join("\n")}</tbody></table></div>`;
}

/** All that comes before the body. */
export function head(title: string, ownStyle = ""): string {
  return `<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${POLICY}"><link rel="icon" href="data:,">
<title>${escapeMarkup(title)} · precision-scan</title><style>${readFileSync(builtFile("page.css"), "utf8")}${ownStyle}</style></head>`;
}
