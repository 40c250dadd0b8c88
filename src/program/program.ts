/** Runs the user's program to its end, as a shell would, with python/precision_scan/startup.py in it. */

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { delimiter } from "node:path";
import { errorCode, InputError, systemError } from "../support/errors.js";
import { packageFile } from "../support/package.js";
import { quoted } from "../support/text.js";

/** What a program takes from the process that starts it. */
export interface Parent {
  env: Record<string, string | undefined>;
  on?(signal: NodeJS.Signals, listener: (signal: NodeJS.Signals) => void): unknown;
  off?(signal: NodeJS.Signals, listener: (signal: NodeJS.Signals) => void): unknown;
}

interface Program {
  command: readonly string[];
  /** What the Python side is to do. */
  settings: object;
  /** Keeps stdout for the report. */
  printsToStderr: boolean;
  /** A temporary folder, to remove if this process is killed. */
  scratch: string;
}

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
/** Long enough to hear that the witness has died. */
const WITNESS_MS = 200;
const STDERR = 2;
/** Waits for a line. If its input ends without one, this process was killed, and the program's processes must end too. */
const WITNESS = `
  read -r line && exit
  tree() { echo "$1"; for child in $(cat /proc/"$1"/task/*/children || pgrep -P "$1"); do tree "$child"; done; }
  kill $(tree "$1")
  rm -rf -- "$2"`;

/**
 * Outlives the signals that would end this process, and sees that the program gets each of them once.
 *
 * Ctrl-C goes to the whole process group, and a second one would cut the program's clean-up short. `kill` goes to this
 * process alone. Node cannot tell the two apart, but an idle process in the same group dies only of the first kind.
 */
function relaySignals(parent: Parent, child: ChildProcess, scratch: string): () => void {
  const startWitness = (): ChildProcess => {
    const words = ["-c", WITNESS, "sh", String(child.pid), scratch];
    const started = spawn("sh", words, { stdio: ["pipe", "ignore", "ignore"] }).on("error", () => {});
    started.stdin.on("error", () => {});
    return started;
  };
  let witness = startWitness();
  let pending: NodeJS.Timeout | undefined;
  const relay = (signal: NodeJS.Signals): void => {
    // npx passes its own copy of a Ctrl-C on, at once.
    pending ??= setTimeout(() => {
      pending = undefined;
      if (witness.signalCode !== null) witness = startWitness();
      else if (witness.pid !== undefined || signal !== "SIGINT") child.kill(signal);
    }, WITNESS_MS);
  };
  for (const signal of SIGNALS) parent.on?.(signal, relay);
  return () => {
    for (const signal of SIGNALS) parent.off?.(signal, relay);
    clearTimeout(pending);
    witness.stdin?.end("\n");
  };
}

function startError(error: unknown, name: string): unknown {
  const action = `run ${quoted(name)}`;
  if (name.endsWith(".py")) return systemError(error, action, `Put Python before it: -- python ${name}`);
  if (errorCode(error) !== "ENOENT") return systemError(error, action);
  const hint = /\s/.test(name)
    ? "Give the command and its arguments as separate words, without quotes around them all."
    : "Activate the environment that has Python and PyTorch, or give the program's full path.";
  return new InputError(`cannot ${action}: there is no such program.\n${hint}`);
}

function environmentOf({ settings, scratch }: Program, { env }: Parent): Parent["env"] {
  const boot = packageFile("python/boot");
  return {
    ...env,
    PYTHONPATH: env.PYTHONPATH ? `${boot}${delimiter}${env.PYTHONPATH}` : boot,
    PRECISION_SCAN_RECORD: JSON.stringify({ ...settings, scratch }),
  };
}

/** Says how the program failed, if it did. */
export async function runProgram(program: Program, parent: Parent): Promise<string | undefined> {
  const [name, ...args] = program.command;
  if (!name) throw new InputError("the command to record is empty.\nGive it last: -- python train.py");
  const stdout = program.printsToStderr ? STDERR : "inherit";
  let stopRelaying: (() => void) | undefined;
  try {
    const child = spawn(name, args, { env: environmentOf(program, parent), stdio: ["inherit", stdout, "inherit"] });
    stopRelaying = relaySignals(parent, child, program.scratch);
    const [status, signal] = await once(child, "exit");
    if (signal === "SIGINT") return "was interrupted";
    if (signal) return `was ended by ${signal}`;
    return status === 0 ? undefined : `failed with exit code ${status}`;
  } catch (error) {
    throw startError(error, name);
  } finally {
    stopRelaying?.();
  }
}
