/** What the command line knows of a command. Its code loads only when it runs, but for the scan's. */

import type { Option, OptionValues } from "commander";
import type { Surroundings } from "../options/common.js";
import type { Style } from "../output/terminal/layout.js";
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
  summary: string;
  flags(): Option[][];
  examples: string[];
  run(args: string[], options: OptionValues, surroundings: Surroundings & { parent: Parent }): Promise<Outcome>;
}
