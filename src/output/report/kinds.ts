/** The ways to show a report. All but a scan's view and JSON are loaded only when they are needed. */

import type { Assessed } from "../../report/assemble.js";
import { renderJson } from "../json.js";
import type { OutputKinds, ViewOf } from "../view.js";
import { scanView } from "./view.js";

/** A trial's tables take the place of a scan's, which only guess at what it measured. */
export async function viewerOf({ assessment: { trial } }: Assessed): Promise<ViewOf<Assessed>> {
  if (!trial) return scanView;
  const { trialView } = await import("./trial/view.js");
  return (assessed, most) => trialView(assessed, trial, most);
}

async function markdownReport(assessed: Assessed): Promise<string[]> {
  const { markdownOf } = await import("../markdown.js");
  const viewOf = await viewerOf(assessed);
  // It has a table of tensors for each format, so each gets half the room.
  return markdownOf(assessed, (_, most) => viewOf(assessed, most / 2), assessed.report.warnings);
}

export const OUTPUT_KINDS: OutputKinds<Assessed> = {
  ".json": async ({ report }) => renderJson(report),
  ".html": async (assessed) => (await import("./html/document.js")).renderHtml(assessed),
  ".md": markdownReport,
  ".xml": async ({ report }) => (await import("./junit.js")).renderJunit(report),
  ".csv": async ({ report }) => (await import("./csv.js")).renderCsv(report),
};
