/** What the commands that give a report share. */

import { existsSync } from "node:fs";
import type { OptionValues } from "commander";
import { gateLines, renderScan } from "../output/report/terminal.js";
import type { Style } from "../output/terminal/layout.js";
import type { Assessed } from "../report/assemble.js";
import { CONFIG_NAME } from "../support/package.js";
import type { Outcome } from "./spec.js";

export function withConfig(options: OptionValues): OptionValues {
  return { ...options, config: options.config ?? (existsSync(CONFIG_NAME) ? CONFIG_NAME : undefined) };
}

export function reportOutcome(assessed: Assessed): Outcome {
  const { report } = assessed;
  const failure = (style: Style): string[] => gateLines(assessed, style).map((line) => `${line}\n`);
  return {
    data: report,
    render: (style) => renderScan(assessed, style),
    failure: report.gate?.passed === false ? failure : undefined,
  };
}
