import * as flags from "../../options/flags.js";
import { reportOutcome, withConfig } from "../report-outcome.js";
import type { CommandSpec } from "../spec.js";

export const RECORD: CommandSpec = {
  name: "record",
  arguments: [["<command...>", "after --, the command that runs your PyTorch program, which needs no edit"]],
  summary: "run a PyTorch program, and judge the result of every operation",
  flags: () => [
    flags.recordingFlags("the steps to record, such as 1,10,100-102 (default: 1, 2, 4, 8 and so on)"),
    flags.formatsFlag("fp16,bf16,tf32"),
    flags.behaviourFlags(),
    flags.scaleFlag("judge the gradients at this loss scale"),
    flags.filterFlags("judge"),
    flags.threadsFlag(),
    flags.adviceFlags(),
    flags.gateFlags(),
    flags.reportFlags(),
  ],
  examples: [
    "record -- python train.py",
    "record --steps 1-3 --stop -f fp16 --check -- python train.py --bf16",
    "record --every 500 --save run/ -o report.html -- torchrun --nproc-per-node 8 train.py",
  ],
  async run(command, options, { parent }) {
    const { record } = await import("./run.js");
    const { error, ...assessed } = await record(command, withConfig(options), parent);
    return { ...reportOutcome(assessed), error };
  },
};
