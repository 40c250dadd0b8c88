import * as flags from "../../options/flags.js";
import { reportOutcome, withConfig } from "../report-outcome.js";
import type { CommandSpec } from "../spec.js";

export const REPORT: CommandSpec = {
  name: "report",
  arguments: [["<report.json...>", "reports saved with -o or --json"]],
  summary: "merge, render and gate saved reports, without the tensors",
  flags: () => [flags.formatsFlag("all that were saved"), flags.adviceFlags(), flags.gateFlags(), flags.reportFlags()],
  examples: ["report report.json -o report.html", "report rank-*.json --check -o merged.json"],
  async run(paths, options, surroundings) {
    const { report } = await import("./run.js");
    return reportOutcome(await report(paths, withConfig(options), surroundings));
  },
};
