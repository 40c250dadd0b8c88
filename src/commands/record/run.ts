import { type RecordOptions, recordAndJudge, scheduleOf } from "../../options/recording.js";
import { settingsOf } from "../../options/scan.js";
import type { Parent } from "../../program/program.js";
import type { Assessed } from "../../report/assemble.js";
import { refuseTrialSettings } from "../../report/trial/selecting.js";

export async function record(
  command: readonly string[],
  options: RecordOptions,
  parent: Parent,
): Promise<Assessed & { error?: string }> {
  const schedule = scheduleOf(options);
  const settings = await settingsOf(options);
  refuseTrialSettings(settings.judging.trial);
  return recordAndJudge({ command, schedule }, settings, options, parent);
}
