/** What the command line knows of a command, and gets back from it. */

import type { OptionValues } from "commander";
import type { Surroundings } from "../options/common.js";
import type { Flags } from "../options/flags.js";
import { type Style, sections } from "../output/terminal/layout.js";
import { gateLines, mostListed, terminalOf } from "../output/terminal/view.js";
import type { View, ViewOf } from "../output/view.js";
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
  /** What the help says of each, by its syntax. */
  arguments: Record<string, string>;
  /** Whether an argument may be a negative number, which would pass for a flag. */
  takesNumbers?: boolean;
  /** Whether a program may follow its arguments, after `--`. It is then the option `program`. */
  takesProgram?: boolean;
  /** By their headings in the help. */
  flags: Record<string, Flags>;
  examples: string[];
  run(args: string[], options: OptionValues, surroundings: Surroundings & { parent: Parent }): Promise<Outcome>;
}

type Result = Outcome["data"] & { gate?: { passed: boolean } | null };

export function outcomeOf<Own extends Result>(data: Own, viewOf: ViewOf<Own>): Outcome {
  const viewIn = (style: Style): View => viewOf(data, mostListed(style));
  return {
    data,
    render: (style) => terminalOf(viewIn(style), style),
    failure: data.gate?.passed === false ? (style) => sections(gateLines(viewIn(style).gate, style)) : undefined,
  };
}
