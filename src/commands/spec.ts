/** What the command line knows of a command, and gets back from it. Only the scan's code loads before it runs. */

import type { Option, OptionValues } from "commander";
import type { Surroundings } from "../options/common.js";
import { type Style, sections } from "../output/terminal/layout.js";
import { gateLines, mostListed, terminalOf, type View, type ViewOf } from "../output/view.js";
import type { Parent } from "../program/program.js";
import type { Warning } from "../support/errors.js";

export interface Outcome {
  /** What `--json` prints. */
  data: { warnings: Warning[] };
  render?(style: Style): Iterable<string>;
  /** Set when the exit code is 1. It is shown on stderr when `render` is not shown. */
  failure?(style: Style): Iterable<string>;
  /** What went wrong although there is a result. It is said last, and the exit code is 2. */
  error?: string;
}

export interface CommandSpec {
  name: string;
  arguments: [syntax: string, description: string][];
  /** Whether an argument may be a negative number, which would pass for a flag. */
  takesNumbers?: boolean;
  /** Whether a program may follow its arguments, after `--`. It is then the option `program`. */
  takesProgram?: boolean;
  summary: string;
  flags(): Option[][];
  examples: string[];
  run(args: string[], options: OptionValues, surroundings: Surroundings & { parent: Parent }): Promise<Outcome>;
}

type Result = Outcome["data"] & { gate?: { passed: boolean } | null };

export function outcomeOf<Own extends Result>(data: Own, viewOf: ViewOf<Own>): Outcome {
  const viewIn = (style: Style): View => viewOf(data, mostListed(style));
  return {
    data,
    render: (style) => terminalOf(viewIn(style), style),
    failure: data.gate?.passed === false ? (style) => sections(gateLines(viewIn(style), style)) : undefined,
  };
}
