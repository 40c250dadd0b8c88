/** Puts the recorder into a program, and collects what it writes. The other side is python/precision_scan/startup.py. */

import { randomUUID } from "node:crypto";
import { accessSync, constants, existsSync, mkdirSync, readFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import type { RecipeId } from "../numerics/recipes.js";
import type { OutputLimits } from "../report/trial/limits.js";
import { attempt, InputError, systemError } from "../support/errors.js";
import { packageFile } from "../support/package.js";
import { counted, printable } from "../support/text.js";
import { awaitOtherMachines, endFiles, filesOfRun, headersIn, removeStaleRanks } from "./folder.js";
import { type Parent, runProgram } from "./program.js";
import { followProgress } from "./progress.js";

/** With neither `steps` nor `every`, the recorder takes steps 1, 2, 4, 8 and so on. */
export interface Schedule {
  steps?: [first: number, last: number][];
  every?: number;
  /** Ends the program after the last of `steps`. */
  stop?: boolean;
}

/** As python/precision_scan/replay reads them. */
export interface ReplaySettings {
  recipes: RecipeId[];
  limits: OutputLimits;
}

export interface Run {
  command: readonly string[];
  schedule: Schedule;
  /** Where the recording goes. */
  folder: string;
  /** An empty folder, in which the recorder notes how far it came. */
  scratch: string;
  printsToStderr: boolean;
  /** `stopTraining` ends a program that has stepped an optimizer after its last chosen step. */
  trial?: ReplaySettings & { stopTraining: boolean };
  onStatus?(status: string | undefined): void;
}

export interface Recording {
  /** One for each rank. */
  files: string[];
  /** How the program failed, if it did. */
  failure?: string;
  stepsTaken: number;
  /** Whether a step could not be saved, which its file may have had no room to say. */
  hasLostStep: boolean;
}

export function environmentWith(settings: object, { env }: Parent): Parent["env"] {
  const boot = packageFile("python/boot");
  return {
    ...env,
    PYTHONPATH: env.PYTHONPATH ? `${boot}${delimiter}${env.PYTHONPATH}` : boot,
    PRECISION_SCAN_RECORD: JSON.stringify(settings),
  };
}

function noteIn(scratch: string, stage: "python" | "torch" | "steps" | "lost"): string | undefined {
  const path = join(scratch, stage);
  return existsSync(path) ? readFileSync(path, "utf8") : undefined;
}

/** Undefined if the program came as far as importing PyTorch. */
export function whyNotEntered(scratch: string): string | undefined {
  if (noteIn(scratch, "torch") !== undefined) return undefined;
  if (noteIn(scratch, "python") !== undefined) {
    return "it did not import PyTorch.\nIs PyTorch installed for that Python? Activate its environment, or give its full path.";
  }
  return "it started no Python that the recorder could enter.\nThat takes Python 3.10 or later, on this machine, with PYTHONPATH left in effect (no -E, -I or -S).";
}

function whyNothing(scratch: string): string {
  const steps = noteIn(scratch, "steps");
  const torch = noteIn(scratch, "torch");
  const lost = noteIn(scratch, "lost");
  if (lost !== undefined) return `a step was lost, since ${printable(lost || "it could not be written")}.`;
  if (steps !== undefined) {
    return `it ended after ${counted(Number(steps), "step")}, with none of those to record saved.\nChoose earlier ones with --steps.`;
  }
  return (
    whyNotEntered(scratch) ??
    `it finished no step.\nA step starts with a call of a torch.nn.Module, in PyTorch 2.6 or later; this is ${printable(torch ?? "")}.`
  );
}

export async function recordRun(run: Run, parent: Parent): Promise<Recording> {
  const { scratch } = run;
  const action = `save a recording in ${printable(run.folder)}`;
  const earlier = attempt(action, () => {
    if (!existsSync(run.folder)) mkdirSync(run.folder, { recursive: true });
    accessSync(run.folder, constants.W_OK);
    return headersIn(run.folder);
  });
  const settings = { folder: resolve(run.folder), scratch, run: randomUUID(), ...run.schedule, trial: run.trial };
  const stopFollowing = run.onStatus && followProgress(scratch, run.onStatus);
  const failure = await runProgram({ ...run, env: environmentWith(settings, parent) }, parent).finally(stopFollowing);
  const folder = await endFiles(run.folder, earlier, scratch, failure).catch((error) => {
    throw systemError(error, action);
  });
  if (!failure && !folder.startsWith(scratch)) await awaitOtherMachines(folder, earlier, scratch);
  const files = filesOfRun(folder, earlier);
  if (files.length === 0) {
    const lead = failure ? `the program ${failure}, and nothing was recorded` : "nothing was recorded of the program";
    throw new InputError(`${lead}: ${whyNothing(scratch)}`);
  }
  removeStaleRanks(folder, files);
  const stepsTaken = Number(noteIn(scratch, "steps") ?? 0);
  return { files, failure, stepsTaken, hasLostStep: noteIn(scratch, "lost") !== undefined };
}
