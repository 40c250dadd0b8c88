/** Runs a program with the recorder in it, and judges what it wrote. `record` and `trial` differ only in their plans. */

import { randomUUID } from "node:crypto";
import { basename, join, posix, resolve } from "node:path";
import { Inputs } from "../inputs/inputs.js";
import type { Options } from "../options/common.js";
import { prepareOutputs } from "../options/outputs.js";
import { parseWhole } from "../options/quantities.js";
import type { Settings } from "../options/settings.js";
import { OUTPUT_KINDS } from "../output/report/kinds.js";
import { backupsIn, restoreBackups, withNews } from "../program/backups.js";
import { openFolder } from "../program/folder.js";
import { type Parent, runProgram } from "../program/program.js";
import { followProgress, noteIn, whyNotEntered, withScratch } from "../program/scratch.js";
import { checkEstimable } from "../report/recording/estimating.js";
import { scanInputs } from "../report/scan-inputs.js";
import { InputError, type Warning } from "../support/errors.js";
import { counted, printable, quoted } from "../support/text.js";
import { reportOutcome } from "./report-outcome.js";
import type { Outcome } from "./spec.js";

interface RecordOptions extends Options {
  /** Such as "1,10,100-102". */
  steps?: string;
  every?: string;
  stop?: boolean;
  /** The folder in which to keep the recording. */
  save?: string;
  json?: boolean;
}

/** With neither `steps` nor `every`, the recorder takes steps 1, 2, 4, 8 and so on. */
export interface Schedule {
  steps?: [first: number, last: number][];
  every?: number;
  /** Ends the program after the last of `steps`. */
  stop?: boolean;
}

interface Plan {
  command: readonly string[];
  schedule: Schedule;
  /** The settings of python/precision_scan/replay. */
  trial?: object;
  onStatus?(status: string | undefined): void;
}

function parseStepRange(text: string): [first: number, last: number] {
  const [, from, to = from] = /^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/.exec(text) ?? [];
  const [first, last] = [from, to].map(Number);
  if (first >= 1 && first <= last && Number.isSafeInteger(last)) return [first, last];
  throw new InputError(
    `--steps has ${quoted(text)}, which is not a step or a rising range.\nSteps count from 1: --steps 1,10,100-102`,
  );
}

export function scheduleOf({ steps, every, stop }: RecordOptions): Schedule {
  if (steps !== undefined && every !== undefined) throw new InputError("give --steps or --every, not both.");
  if (steps !== undefined) return { steps: steps.split(",").map(parseStepRange), stop };
  if (stop) throw new InputError("--stop ends the program after the last listed step.\nList some: --steps 1-3 --stop");
  return every === undefined ? {} : { every: parseWhole(every, "--every", 1) };
}

function warningsOf(failure: string | undefined, scratch: string, { steps = [] }: Schedule): Warning[] {
  if (failure) {
    const message = `The program ${failure}: this covers what ran until then.`;
    return [{ file: null, code: "program-failed", message }];
  }
  const stepsTaken = Number(noteIn(scratch, "steps") ?? 0);
  const last = Math.max(0, ...steps.flat());
  if (stepsTaken === 0 || stepsTaken >= last) return [];
  const message = `The program ended after ${counted(stepsTaken, "step")}, so it never reached step ${last}.`;
  return [{ file: null, code: "steps-not-reached", message }];
}

function whyNothing(scratch: string): string {
  const steps = noteIn(scratch, "steps");
  const lost = noteIn(scratch, "lost");
  if (lost !== undefined) return `a step was lost, since ${printable(lost || "it could not be written")}.`;
  if (steps !== undefined) {
    return `it ended after ${counted(Number(steps), "step")}, with none of those to record saved.\nChoose earlier ones with --steps.`;
  }
  return (
    whyNotEntered(scratch) ??
    `it finished no step.\nA step starts with a call of a torch.nn.Module, in PyTorch 2.6 or later; this is ${printable(noteIn(scratch, "torch") ?? "")}.`
  );
}

function nothingTried(failure: string | undefined): InputError {
  if (failure)
    return new InputError(`the program ${failure} before any call of a module had returned, so nothing was tried.`);
  return new InputError(
    "no call of a model returned, so nothing was tried.\nA trial replays calls of a torch.nn.Module: model(x), not model.forward(x).",
  );
}

/** Gives each rank's file, and how the program failed, if it did. */
async function record(
  { command, schedule, trial, onStatus }: Plan,
  { save, json }: RecordOptions,
  scratch: string,
  parent: Parent,
): Promise<{ files: string[]; failure?: string; restored: Warning[] }> {
  const folder = save ?? join(scratch, "recording");
  const collect = openFolder(folder, scratch);
  const backups = backupsIn(folder);
  const settings = { folder: resolve(folder), run: randomUUID(), backups, ...schedule, trial };
  const program = { command, settings, scratch, printsToStderr: Boolean(json) };
  const stopFollowing = onStatus && followProgress(scratch, onStatus);
  const failure = await runProgram(program, parent).finally(stopFollowing);
  const restored = restoreBackups(backups, failure, scratch);
  const files = await collect(failure);
  if (files.length > 0) return { files, failure, restored };
  const lead = failure ? `the program ${failure}, and nothing was recorded` : "nothing was recorded of the program";
  throw new InputError(withNews(`${lead}: ${whyNothing(scratch)}`, restored));
}

/** A run that was not recorded whole still gets the report on what there is, and an `error` that says so. */
export async function recordAndJudge(plan: Plan, settings: Settings, parent: Parent): Promise<Outcome> {
  const options: RecordOptions = settings.options;
  // The program may run for days, so whatever the scan would refuse is refused before it starts.
  const writeOutputs = prepareOutputs(OUTPUT_KINDS, options, [settings.judging.gate.baseline?.path]);
  checkEstimable(settings.job.casts);
  return withScratch(async (scratch) => {
    const { files, failure, restored } = await record(plan, options, scratch, parent);
    // A temporary folder's name is random, and two equal runs should give equal reports.
    const shownAs = (path: string): string => (path.includes(basename(scratch)) ? posix.basename(path) : path);
    const found = await Inputs.find(files, { selects: settings.filter.selects, shownAs });
    // Only the steps that the user chose are missed.
    const warnings = [...warningsOf(failure, scratch, scheduleOf(options)), ...restored, ...settings.warnings];
    const withoutReplays = plan.trial && nothingTried(failure);
    const assessed = await scanInputs(found, { ...settings, warnings, withoutReplays });
    await writeOutputs(assessed);
    const outcome = await reportOutcome(assessed);
    if (failure) return { ...outcome, error: `the program ${failure}.` };
    // A file may have had no room to say that a step was lost.
    const hasLostStep = noteIn(scratch, "lost") !== undefined;
    if (!hasLostStep && !assessed.report.runs?.some(({ partial }) => partial.length > 0)) return outcome;
    return { ...outcome, error: "the recording is partial, so the report does not cover the whole run." };
  });
}
