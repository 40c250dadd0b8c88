import { Option } from "commander";
import * as flags from "../../options/flags.js";
import { reportOutcome, withConfig } from "../report-outcome.js";
import type { CommandSpec } from "../spec.js";

export const TRIAL: CommandSpec = {
  name: "trial",
  arguments: [["<command...>", "after --, the command that runs your PyTorch program, which needs no edit"]],
  summary: "replay a PyTorch program's model in each precision, and measure its outputs",
  flags: () => [
    flags.repeatableFlag(
      "Formats:",
      "-f, --formats <recipes>",
      "comma-separated: tf32, fp16:autocast, fp16:whole, bf16:autocast, bf16:whole or fp8; fp16 or bf16 is both of its own (default: all but fp8)",
    ),
    flags.scaleFlag("judge the gradients at this loss scale"),
    flags.recordingFlags("the steps to try, such as 1,10,100-102 (default: 1-3, after which training is ended)"),
    flags.behaviourFlags(),
    flags.filterFlags("judge the ranges of"),
    flags.threadsFlag(),
    flags.adviceFlags(),
    flags.gateFlags(),
    flags.reportFlags(),
    // `precision_scan.trial` makes its replays in its own process, and asks which, and for what limits.
    [new Option("--replay-settings").hideHelp()],
  ],
  examples: [
    "trial -- python infer.py",
    "trial -f bf16:autocast --check -- python train.py",
    "trial --max-output-error 2% --save run/ -o report.html -- python pipeline.py",
  ],
  async run(command, options, surroundings) {
    const { replaySettings, trial } = await import("./run.js");
    if (options.replaySettings) return { data: { ...(await replaySettings(withConfig(options))), warnings: [] } };
    const { error, ...assessed } = await trial(command, withConfig(options), surroundings);
    return { ...reportOutcome(assessed), error };
  },
};
