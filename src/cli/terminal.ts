/** The process's streams. Results go to stdout; progress, warnings and errors go to stderr. */

import type { Readable, Writable } from "node:stream";
import type { ChalkInstance } from "chalk";
import type { Surroundings } from "../options/common.js";
import { batched } from "../output/buffered.js";
import { type Style, wrapped } from "../output/terminal/layout.js";
import type { Parent } from "../program/program.js";
import { errorCode, systemError } from "../support/errors.js";
import { printable } from "../support/text.js";

type Stream = Writable & { isTTY?: boolean; columns?: number };

/** As much of `process` as we use, so that tests can run the command line in their own. */
export interface Process extends Parent {
  argv: string[];
  stdin: Readable & { isTTY?: boolean };
  stdout: Stream;
  stderr: Stream;
}

const WIDTH = { least: 40, most: 100 };
/** A scan that ends sooner shows no progress at all. */
const PROGRESS = { afterMs: 400, everyMs: 100, barLength: 24 };
const READER_GONE = ["EPIPE", "ERR_STREAM_DESTROYED", "ECONNRESET"];
const CLEAR_LINE = "\r\x1b[K";

/**
 * GitHub runs a log line that starts with `::`, after any spaces, or that holds `##[` anywhere, and Azure one with
 * `##vso[`. A name can land there by wrapping, so this comes after all layout. In JSON the escapes change no value.
 */
function withoutLogCommands(text: string): string {
  // Hardly any text has either, and the exact pattern is slow to compile.
  if (!/^[^\w\n]*:|##/m.test(text)) return text;
  return text.replace(/^((?:[^\S\n]|\p{Cf})*):(?=\p{Cf}*:)/gmu, "$1\\u003a").replace(/##(?=(vso)?\[)/gi, "#\\u0023");
}

function wantsColour({ isTTY }: Stream, { env }: Process): boolean {
  const { FORCE_COLOR: force, NO_COLOR: refuse, TERM: term } = env;
  if (force !== undefined) return force !== "0" && force !== "false";
  return Boolean(isTTY) && !refuse && term !== "dumb";
}

export class Terminal {
  private showsStatus = false;

  private constructor(
    private readonly process: Process,
    private readonly chalk?: ChalkInstance,
  ) {}

  static async of(process: Process): Promise<Terminal> {
    if (![process.stdout, process.stderr].some((stream) => wantsColour(stream, process))) return new Terminal(process);
    const { Chalk } = await import("chalk");
    return new Terminal(process, new Chalk({ level: 1 }));
  }

  width(stream: "stdout" | "stderr" = "stdout"): number {
    const columns = this.process[stream].columns || Number(this.process.env.COLUMNS) || WIDTH.most;
    return Math.min(Math.max(columns, WIDTH.least), WIDTH.most);
  }

  style(all: boolean, stream: "stdout" | "stderr" = "stdout"): Style {
    const chalk = wantsColour(this.process[stream], this.process) ? this.chalk : undefined;
    // Chalk would join the extra arguments that `map` passes.
    const colour = (name: keyof Style["paint"]) => (text: string) => (chalk ? chalk[name](text) : text);
    const paint = {
      bold: colour("bold"),
      dim: colour("dim"),
      red: colour("red"),
      yellow: colour("yellow"),
      green: colour("green"),
    };
    return { width: this.width(stream), all, paint };
  }

  /** Stops quietly if the reader has gone, as `head` does. */
  async print(pieces: Iterable<string>, stream: "stdout" | "stderr" = "stdout"): Promise<void> {
    this.showStatus(undefined);
    const target = this.process[stream];
    // A failure also reaches the callback below. Without a listener it would end the process.
    if (target.listenerCount("error") === 0) target.on("error", () => {});
    for (const text of batched(pieces)) {
      const error = await new Promise<unknown>((resolve) => target.write(withoutLogCommands(text), resolve));
      if (!error) continue;
      if (stream === "stderr" || READER_GONE.includes(errorCode(error) ?? "")) return;
      throw systemError(error, "write to standard output");
    }
  }

  async complain(kind: "error" | "warning", message: string): Promise<void> {
    const { paint, width } = this.style(false, "stderr");
    const lead = `${kind}: `;
    const margin = " ".repeat(lead.length);
    // A log is searched more than it is read, so only a terminal gets its lines broken.
    const room = this.process.stderr.isTTY ? width : Infinity;
    const lines = message
      .split("\n")
      .flatMap((line, index) => wrapped(printable(line), room, index === 0 ? lead : margin));
    const text = lines.join("\n").replace(lead, paint[kind === "error" ? "red" : "yellow"](lead));
    await this.print([`${text}\n`], "stderr");
  }

  private showStatus(status: string | undefined): void {
    // A line that wraps could not be cleared.
    const line = status ? `${wrapped(status, this.width("stderr") - 1, "")[0]} ` : "";
    if (status || this.showsStatus) this.process.stderr.write(CLEAR_LINE + line);
    this.showsStatus = Boolean(status);
  }

  surroundings(quiet: boolean): Surroundings & { parent: Parent } {
    const { process } = this;
    const always = { parent: process, stdin: () => (process.stdin.isTTY ? undefined : process.stdin) };
    if (quiet || !process.stderr.isTTY || process.env.TERM === "dumb") return always;
    let nextAt = Date.now() + PROGRESS.afterMs;
    const onProgress = (done: number, total: number): void => {
      if (total === 0 || Date.now() < nextAt) return;
      nextAt = Date.now() + PROGRESS.everyMs;
      const bar = "█".repeat(Math.floor((done / total) * PROGRESS.barLength)).padEnd(PROGRESS.barLength, "░");
      this.showStatus(`${bar} ${Math.floor((100 * done) / total)}%`);
    };
    return { ...always, onProgress, onStatus: (status) => this.showStatus(status) };
  }
}
