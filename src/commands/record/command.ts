import * as flags from "../../options/flags.js";
import { settingsOf } from "../../options/settings.js";
import { refuseTrialSettings } from "../../report/trial/settings.js";
import { recordAndJudge, scheduleOf } from "../recording.js";
import { withConfig } from "../report-outcome.js";
import type { CommandSpec } from "../spec.js";

export const RECORD: CommandSpec = {
  arguments: { "<command...>": "after --, the command that runs your PyTorch program, which needs no edit" },
  flags: {
    Recording: flags.recording("the steps to record, such as 1,10,100-102 (default: 1, 2, 4, 8 and so on)"),
    Formats: { ...flags.formats(), ...flags.BEHAVIOUR, ...flags.scale("judge the gradients at this loss scale") },
    Input: { ...flags.filters("judge"), ...flags.THREADS },
    ...flags.FOR_A_REPORT,
  },
  examples: [
    "record -- python train.py",
    "record --steps 1-3 --stop -f fp16 --check -- python train.py --bf16",
    "record --every 500 --save run/ -o report.html -- torchrun --nproc-per-node 8 train.py",
  ],
  async run(command, options, { parent }) {
    const schedule = scheduleOf(options);
    const settings = await settingsOf(withConfig(options));
    refuseTrialSettings(settings.judging.trial);
    return recordAndJudge({ command, schedule }, settings, parent);
  },
};
