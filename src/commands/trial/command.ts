import { DEFAULT_RECIPES, RECIPE_IDS } from "../../numerics/recipes.js";
import * as flags from "../../options/flags.js";
import { settingsOf } from "../../options/settings.js";
import { trialIn } from "../../report/trial/gate.js";
import { outputLimits, recipesFor } from "../../report/trial/settings.js";
import { recordAndJudge, type Schedule, scheduleOf } from "../recording.js";
import { withConfig } from "../report-outcome.js";
import type { CommandSpec } from "../spec.js";

/** The first step alone may show little: a head may start at zero, and Adam's first step is unlike the rest. */
const FIRST_STEPS: Schedule = { steps: [[1, 3]] };

export const TRIAL: CommandSpec = {
  arguments: { "<command...>": "after --, the command that runs your PyTorch program, which needs no edit" },
  flags: {
    Formats: {
      "-f, --formats <recipes>": flags.repeatable(
        "comma-separated: tf32, fp16:autocast, fp16:whole, bf16:autocast, bf16:whole or fp8; fp16 or bf16 is both of its own (default: all but fp8)",
      ),
      ...flags.scale("judge the gradients at this loss scale"),
      ...flags.BEHAVIOUR,
    },
    Recording: {
      ...flags.recording("the steps to try, such as 1,10,100-102 (default: 1-3, after which training is ended)"),
      "--replay-settings": { kind: "hidden", help: "which replays precision_scan.trial is to make in its own process" },
    },
    Input: { ...flags.filters("judge the ranges of"), ...flags.THREADS },
    ...flags.FOR_A_REPORT,
  },
  examples: [
    "trial -- python infer.py",
    "trial -f bf16:autocast --check -- python train.py",
    "trial --max-output-error 2% --save run/ -o report.html -- python pipeline.py",
  ],
  async run(command, options, { parent, onStatus }) {
    const chosen = scheduleOf(options);
    const settings = await settingsOf(withConfig(options));
    const { formats, maxOutputError } = settings.judging.trial;
    const selected = formats?.flatMap(recipesFor) ?? DEFAULT_RECIPES;
    // The replays are made for the limits that will judge them.
    const replays = { recipes: RECIPE_IDS.filter((id) => selected.includes(id)), limits: outputLimits(maxOutputError) };
    if (options.replaySettings) return { data: { ...replays, warnings: [] } };
    const { baseline } = settings.judging.gate;
    // Refused now, and not after the program has run.
    if (baseline) trialIn(baseline);
    const isChosen = chosen.steps !== undefined || chosen.every !== undefined;
    const trial = { ...replays, stopTraining: !isChosen };
    return recordAndJudge({ command, schedule: isChosen ? chosen : FIRST_STEPS, trial, onStatus }, settings, parent);
  },
};
