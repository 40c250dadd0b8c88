/** The kinds of file that `-o` writes, by extension. Each is loaded only when it is asked for. */
import type { Comparison } from "../compare/result.js";
import type { Plan } from "../plan/schema.js";
import type { Report } from "../report/schema.js";

/** Gives the file in pieces, because a report can be larger than the longest string. */
type Renderer<Result> = (result: Result) => Iterable<string>;
type Loader<Result> = () => Promise<Renderer<Result>>;
export type OutputKinds<Result> = Map<string, Loader<Result>>;

const json: Loader<object> = async () => (await import("./json.js")).renderJson;

export const OUTPUT_KINDS = new Map<string, Loader<Report>>([
  [".json", json],
  [".html", async () => (await import("./html/document.js")).renderHtml],
  [".md", async () => (await import("./markdown.js")).renderMarkdown],
  [".xml", async () => (await import("./junit.js")).renderJunit],
  [".csv", async () => (await import("./csv.js")).renderCsv],
]);

export const COMPARISON_KINDS = new Map<string, Loader<Comparison>>([
  [".json", json],
  [".md", async () => (await import("./compare/markdown.js")).comparisonMarkdown],
]);

export const PLAN_KINDS = new Map<string, Loader<Plan>>([
  [".json", json],
  [".html", async () => (await import("./plan/html.js")).planHtml],
  [".md", async () => (await import("./plan/markdown.js")).planMarkdown],
]);
