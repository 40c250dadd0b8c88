/** The kinds of file that `-o` writes of a report, by extension. Each is loaded only when it is asked for. */
import type { Report } from "../../report/schema.js";
import { renderJson } from "../json.js";
import type { OutputKinds } from "../kinds.js";

export const OUTPUT_KINDS: OutputKinds<Report> = {
  ".json": async () => renderJson,
  ".html": async () => (await import("./html/document.js")).renderHtml,
  ".md": async () => (await import("./markdown.js")).renderMarkdown,
  ".xml": async () => (await import("./junit.js")).renderJunit,
  ".csv": async () => (await import("./csv.js")).renderCsv,
};
