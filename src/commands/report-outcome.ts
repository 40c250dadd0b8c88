/** What the commands that give a report share. */

import { existsSync } from "node:fs";
import type { OptionValues } from "commander";
import { viewerOf } from "../output/report/kinds.js";
import { reportGate } from "../output/report/wording/gate-text.js";
import { type Style, sections } from "../output/terminal/layout.js";
import { gateLines, mostListed, terminalOf } from "../output/terminal/view.js";
import type { Assessed } from "../report/assemble.js";
import { CONFIG_NAME } from "../support/package.js";
import type { Outcome } from "./spec.js";

export function withConfig(options: OptionValues): OptionValues {
  return { ...options, config: options.config ?? (existsSync(CONFIG_NAME) ? CONFIG_NAME : undefined) };
}

export async function reportOutcome(assessed: Assessed): Promise<Outcome> {
  const { report } = assessed;
  const viewOf = await viewerOf(assessed);
  const failure = (style: Style): Iterable<string> =>
    sections(gateLines(reportGate(assessed, mostListed(style)), style));
  return {
    data: report,
    render: (style) => terminalOf(viewOf(assessed, mostListed(style)), style),
    failure: report.gate?.passed === false ? failure : undefined,
  };
}
