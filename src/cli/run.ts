/** Flags in, text out. */

import { resolve } from "node:path";
import { IN_MEMORY } from "../inputs/naming.js";
import { discardUnfinished, watchUnfinished } from "../output/atomic.js";
import { renderJson } from "../output/json.js";
import { warningText } from "../output/report/wording/summary.js";
import { InputError } from "../support/errors.js";
import { needsRestart, restart } from "./address-space.js";
import { parse } from "./parse.js";
import { type Process, Terminal } from "./terminal.js";

const EXIT = { passed: 0, gateFailed: 1, couldNotRun: 2 };
const MOST_WARNINGS = 10;
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** `memoryFile` is given when the caller is our Python side, which wants the answer and, apart from it, a failed gate. */
async function runCommand(words: string[], terminal: Terminal, memoryFile: string | undefined): Promise<number> {
  const parsed = await parse(words, terminal.width());
  if ("text" in parsed) {
    await terminal.print([parsed.text], parsed.isUsage ? "stderr" : "stdout");
    return parsed.isUsage ? EXIT.couldNotRun : EXIT.passed;
  }
  const { json = false, quiet = false, all = false } = parsed.options;
  const shownAs = (path: string): string => (memoryFile && resolve(path) === resolve(memoryFile) ? IN_MEMORY : path);
  const surroundings = { ...terminal.surroundings(quiet), shownAs };
  const { data, render, failure, error } = await parsed.spec.run(parsed.args, parsed.options, surroundings);
  const warnings = data.warnings.slice(0, all ? Infinity : MOST_WARNINGS);
  for (const warning of warnings) await terminal.complain("warning", warningText(warning));
  if (data.warnings.length > warnings.length)
    await terminal.complain("warning", `${data.warnings.length - warnings.length} more are in the JSON output.`);

  if (json) await terminal.print(renderJson(data));
  else if (render && !quiet) await terminal.print(render(terminal.style(all)));
  if (failure && (json || quiet || memoryFile || !render))
    await terminal.print(failure(terminal.style(all, "stderr")), "stderr");
  if (error) {
    await terminal.complain("error", error);
    return EXIT.couldNotRun;
  }
  return failure ? EXIT.gateFailed : EXIT.passed;
}

/** Gives the exit code. */
export async function run(process: Process): Promise<number> {
  const terminal = await Terminal.of(process);
  try {
    return await runCommand(process.argv.slice(2), terminal, process.env.PRECISION_SCAN_MEMORY_FILE);
  } catch (error) {
    const fault = `this is a fault in precision-scan, and not in your input. Please report it.\n${error instanceof Error ? error.stack : error}`;
    await terminal.complain("error", error instanceof InputError ? error.message : fault);
    return EXIT.couldNotRun;
  }
}

export async function main(process: NodeJS.Process): Promise<void> {
  // A handler would make Ctrl-C wait for the event loop, so there is one only while a file is half written.
  const stop = (signal: NodeJS.Signals): void => {
    discardUnfinished();
    process.kill(process.pid, signal);
  };
  watchUnfinished((any) => {
    for (const signal of SIGNALS) process[any ? "on" : "off"](signal, stop);
  });
  // Node's own code for a crash is 1, which would read as a failed gate.
  process.on("uncaughtException", (error) => {
    discardUnfinished();
    process.stderr.write(`error: ${error.stack}\n`);
    process.exit(EXIT.couldNotRun);
  });
  if (needsRestart(process)) await restart(process, SIGNALS);
  else process.exitCode = await run(process);
}
