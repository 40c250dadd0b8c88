/** Runs a program with the recorder in it, and judges what it wrote. `record` and `trial` differ only in their plans. */

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, posix } from "node:path";
import { Inputs } from "../inputs/inputs.js";
import { OUTPUT_KINDS } from "../output/report/kinds.js";
import type { Parent } from "../program/program.js";
import { type Recording, type Run, recordRun } from "../program/run.js";
import { parseSteps, type Schedule } from "../program/schedule.js";
import type { Assessed } from "../report/assemble.js";
import { checkEstimable } from "../report/recording/estimating.js";
import { scanInputs } from "../report/scan-inputs.js";
import type { Report } from "../report/schema.js";
import { attempt, InputError, type Warning } from "../support/errors.js";
import { counted } from "../support/text.js";
import type { Options } from "./common.js";
import { prepareOutputs } from "./outputs.js";
import { parseWhole } from "./quantities.js";
import type { Settings } from "./scan.js";

export interface RecordOptions extends Options {
  /** Such as "1,10,100-102". */
  steps?: string;
  every?: number | string;
  stop?: boolean;
  /** The folder in which to keep the recording. */
  save?: string;
  json?: boolean;
}

type Plan = Omit<Run, "folder" | "scratch" | "printsToStderr">;

export function scheduleOf({ steps, every, stop }: RecordOptions): Schedule {
  if (steps !== undefined && every !== undefined) throw new InputError("give --steps or --every, not both.");
  if (steps !== undefined) return { steps: parseSteps(steps), stop };
  if (stop) throw new InputError("--stop ends the program after the last listed step.\nList some: --steps 1-3 --stop");
  return every === undefined ? {} : { every: parseWhole(every, "--every", 1) };
}

function warningsOf({ failure, stepsTaken }: Recording, { steps = [] }: Schedule): Warning[] {
  if (failure) {
    const message = `The program ${failure}: this covers what ran until then.`;
    return [{ file: null, code: "program-failed", message }];
  }
  const last = Math.max(0, ...steps.flat());
  if (stepsTaken === 0 || stepsTaken >= last) return [];
  const message = `The program ended after ${counted(stepsTaken, "step")}, so it never reached step ${last}.`;
  return [{ file: null, code: "steps-not-reached", message }];
}

function errorOf({ failure, hasLostStep }: Recording, { runs = [] }: Report): string | undefined {
  if (failure) return `the program ${failure}.`;
  const isPartial = hasLostStep || runs.some(({ partial }) => partial.length > 0);
  return isPartial ? "the recording is partial, so the report does not cover the whole run." : undefined;
}

function nothingTried({ failure }: Recording): InputError {
  if (failure)
    return new InputError(`the program ${failure} before any call of a module had returned, so nothing was tried.`);
  return new InputError(
    "no call of a model returned, so nothing was tried.\nA trial replays calls of a torch.nn.Module: model(x), not model.forward(x).",
  );
}

/** A run that was not recorded whole still gets the report on what there is, and an `error` that says so. */
export async function recordAndJudge(
  plan: Plan,
  settings: Settings,
  options: RecordOptions,
  parent: Parent,
): Promise<Assessed & { error?: string }> {
  // The program may run for days, so whatever the scan would refuse is refused before it starts.
  const writeOutputs = prepareOutputs(OUTPUT_KINDS, options, [settings.judging.gate.baseline?.path]);
  checkEstimable(settings.job.casts);
  const scratch = attempt("make a temporary folder", () => mkdtempSync(join(tmpdir(), "precision-scan-")));
  try {
    const folder = options.save ?? join(scratch, "recording");
    const printsToStderr = Boolean(options.json);
    const recording = await recordRun({ ...plan, folder, scratch, printsToStderr }, parent);
    // A temporary folder's name is random, and two equal runs should give equal reports.
    const shownAs = (path: string): string => (path.includes(basename(scratch)) ? posix.basename(path) : path);
    const found = await Inputs.find(recording.files, { selects: settings.filter.selects, shownAs });
    const warnings = [...warningsOf(recording, scheduleOf(options)), ...settings.warnings];
    const withoutReplays = plan.trial && nothingTried(recording);
    const assessed = await scanInputs(found, { ...settings, warnings, withoutReplays });
    await writeOutputs(assessed);
    return { ...assessed, error: errorOf(recording, assessed.report) };
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
