/** Runs a program with the recorder in it, and judges what it wrote. `record` and `trial` differ only in their plans. */

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, posix } from "node:path";
import { Inputs } from "../inputs/inputs.js";
import type { Options } from "../options/common.js";
import { prepareOutputs } from "../options/outputs.js";
import { parseWhole } from "../options/quantities.js";
import type { Settings } from "../options/settings.js";
import { OUTPUT_KINDS } from "../output/report/kinds.js";
import type { Parent } from "../program/program.js";
import { type Recording, type Run, recordRun, type Schedule } from "../program/run.js";
import { checkEstimable } from "../report/recording/estimating.js";
import { scanInputs } from "../report/scan-inputs.js";
import type { Report } from "../report/schema.js";
import { attempt, InputError, type Warning } from "../support/errors.js";
import { counted, quoted } from "../support/text.js";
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

type Plan = Omit<Run, "folder" | "scratch" | "printsToStderr">;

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
export async function recordAndJudge(plan: Plan, settings: Settings, parent: Parent): Promise<Outcome> {
  const options: RecordOptions = settings.options;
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
    return { ...(await reportOutcome(assessed)), error: errorOf(recording, assessed.report) };
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
