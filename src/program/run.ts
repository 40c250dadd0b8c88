/** Puts the recorder into a program, and collects what it writes. The other side is python/precision_scan/startup.py. */
import {
  accessSync,
  constants,
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
} from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { attempt, InputError } from "../support/errors.js";
import { packageFile } from "../support/package.js";
import { counted, printable } from "../support/text.js";
import { type Parent, runProgram } from "./program.js";
import type { Schedule } from "./schedule.js";

export interface Run {
  command: readonly string[];
  schedule: Schedule;
  /** Where the recording goes. */
  folder: string;
  /** An empty folder, in which the recorder notes how far it came. */
  scratch: string;
  printsToStderr: boolean;
}

export interface Recording {
  /** One for each rank. */
  files: string[];
  /** How the program failed, if it did. */
  failure?: string;
  stepsTaken: number;
}

function recordingsIn(folder: string): string[] {
  return readdirSync(folder).filter((name) => /^rank-\d+\.recording\.jsonl$/.test(name));
}

/** An earlier recording's ranks must not pool with the new one's. It comes back if nothing replaces it. */
function setEarlierAside(folder: string): () => void {
  const earlier = recordingsIn(folder);
  if (earlier.length === 0) return () => {};
  const aside = mkdtempSync(join(folder, ".earlier-"));
  for (const name of earlier) renameSync(join(folder, name), join(aside, name));
  return () => {
    if (recordingsIn(folder).length === 0) {
      for (const name of earlier) renameSync(join(aside, name), join(folder, name));
    }
    rmSync(aside, { recursive: true });
  };
}

function environmentOf({ folder, scratch, schedule }: Run, { env }: Parent): Parent["env"] {
  const boot = packageFile("python/boot");
  return {
    ...env,
    PYTHONPATH: env.PYTHONPATH ? `${boot}${delimiter}${env.PYTHONPATH}` : boot,
    PRECISION_SCAN_RECORD: JSON.stringify({ folder: resolve(folder), scratch, ...schedule }),
  };
}

function noteIn(scratch: string, stage: "python" | "torch" | "steps"): string | undefined {
  const path = join(scratch, stage);
  return existsSync(path) ? readFileSync(path, "utf8") : undefined;
}

function whyNothing(scratch: string): string {
  const steps = noteIn(scratch, "steps");
  const torch = noteIn(scratch, "torch");
  if (steps !== undefined) {
    return `it ended after ${counted(Number(steps), "step")}, with none of those to record saved.\nChoose earlier ones with --steps.`;
  }
  if (torch !== undefined) {
    return `it finished no step.\nA step starts with a call of a torch.nn.Module, in PyTorch 2.6 or later; this is ${printable(torch)}.`;
  }
  if (noteIn(scratch, "python") !== undefined) {
    return "it did not import PyTorch.\nIs PyTorch installed for that Python? Activate its environment, or give its full path.";
  }
  return "it started no Python that the recorder could enter.\nThat takes Python 3.10 or later, on this machine, with PYTHONPATH left in effect (no -E, -I or -S).";
}

export async function recordRun(run: Run, parent: Parent): Promise<Recording> {
  const { folder, scratch } = run;
  const settleEarlier = attempt(`save a recording in ${printable(folder)}`, () => {
    if (!existsSync(folder)) mkdirSync(folder, { recursive: true });
    accessSync(folder, constants.W_OK);
    return setEarlierAside(folder);
  });
  try {
    const failure = await runProgram({ ...run, env: environmentOf(run, parent) }, parent);
    // These also hold the step that was under way, which only a failure makes worth keeping.
    if (failure) for (const name of recordingsIn(scratch)) copyFileSync(join(scratch, name), join(folder, name));
    const files = recordingsIn(folder).map((name) => join(folder, name));
    if (files.length > 0) return { files, failure, stepsTaken: Number(noteIn(scratch, "steps") ?? 0) };
    const lead = failure ? `the program ${failure}, and nothing was recorded` : "nothing was recorded of the program";
    throw new InputError(`${lead}: ${whyNothing(scratch)}`);
  } finally {
    settleEarlier();
  }
}
