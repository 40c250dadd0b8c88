/** The kinds of file that `-o` writes of a report, by extension. Each is loaded only when it is asked for. */

import type { Assessed } from "../../report/assemble.js";
import type { Report } from "../../report/schema.js";
import { renderJson } from "../json.js";
import type { OutputKinds } from "../kinds.js";

function ofReport(render: (report: Report) => Iterable<string>): (assessed: Assessed) => Iterable<string> {
  return ({ report }) => render(report);
}

export const OUTPUT_KINDS: OutputKinds<Assessed> = {
  ".json": async () => ofReport(renderJson),
  ".html": async () => (await import("./html/document.js")).renderHtml,
  ".md": async () => (await import("./markdown.js")).renderMarkdown,
  ".xml": async () => ofReport((await import("./junit.js")).renderJunit),
  ".csv": async () => ofReport((await import("./csv.js")).renderCsv),
};
