/** The kinds of file that `-o` writes, by extension. Each is loaded only when it is asked for. */
import type { Report } from "../report/schema.js";

/** Gives the file in pieces, because a report can be larger than the longest string. */
export type Renderer = (report: Report) => Iterable<string>;

export const OUTPUT_KINDS = new Map<string, () => Promise<Renderer>>([
  [".json", async () => (await import("./json.js")).renderJson],
  [".html", async () => (await import("./html/document.js")).renderHtml],
  [".md", async () => (await import("./markdown.js")).renderMarkdown],
  [".xml", async () => (await import("./junit.js")).renderJunit],
  [".csv", async () => (await import("./csv.js")).renderCsv],
]);
