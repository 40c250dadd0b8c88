import type { Surroundings } from "../../options/common.js";
import { type RecordOptions, recordAndJudge, scheduleOf } from "../../options/recording.js";
import { settingsOf } from "../../options/scan.js";
import { replaySettingsOf } from "../../options/trial.js";
import type { Parent } from "../../program/program.js";
import type { Schedule } from "../../program/schedule.js";
import type { Assessed } from "../../report/assemble.js";
import { trialIn } from "../../report/trial/gate.js";

/** The first step alone may show little: a head may start at zero, and Adam's first step is unlike the rest. */
const FIRST_STEPS: Schedule = { steps: [[1, 3]] };

export async function replaySettings(options: RecordOptions): Promise<ReturnType<typeof replaySettingsOf>> {
  return replaySettingsOf((await settingsOf(options)).judging);
}

export async function trial(
  command: readonly string[],
  options: RecordOptions,
  { parent, onStatus }: Surroundings & { parent: Parent },
): Promise<Assessed & { error?: string }> {
  const chosen = scheduleOf(options);
  const isChosen = chosen.steps !== undefined || chosen.every !== undefined;
  const settings = await settingsOf(options);
  const { baseline } = settings.judging.gate;
  // Refused now, and not after the program has run.
  if (baseline) trialIn(baseline);
  const replays = { ...replaySettingsOf(settings.judging), stopTraining: !isChosen };
  const plan = { command, schedule: isChosen ? chosen : FIRST_STEPS, trial: replays, onStatus };
  return recordAndJudge(plan, settings, options, parent);
}
