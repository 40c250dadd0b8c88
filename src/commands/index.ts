/** Every command. Only the scan's code loads before a command is chosen. */

import { SCAN } from "./scan/command.js";
import type { CommandSpec } from "./spec.js";

/** What each command does, under the question that it answers. */
export const QUESTIONS: Record<string, Record<string, string>> = {
  "Will it run in 16 bits or TF32, and at what loss scale?": {
    scan: "show what each format does to the tensors (the default command)",
    trial: "replay a PyTorch program's model in each precision, and measure its outputs",
    record: "run a PyTorch program, and judge the result of every operation",
    report: "merge, render and gate saved reports, without the tensors",
    updates: "count the updates that vanish when weights are kept in a format",
  },
  "Which tensors can take fewer bits, and did the conversion go right?": {
    plan: "choose a cast for each tensor, by the harm that its errors do",
    cast: "write the tensors in a narrower format",
    compare: "find the first tensor that a conversion or another run got wrong",
  },
  "What will the hardware compute?": {
    matmul: "compute X·W + bias as a GPU's tensor cores do",
    texture: "compare FP32 and FP16 textures, filtered by an H100 or in software",
    explain: "show a value in each format: result, bits, neighbours and error",
    formats: "list each format's limits",
  },
};

export const COMMANDS: Record<string, () => Promise<CommandSpec>> = {
  scan: async () => SCAN,
  trial: async () => (await import("./trial/command.js")).TRIAL,
  record: async () => (await import("./record/command.js")).RECORD,
  report: async () => (await import("./report/command.js")).REPORT,
  updates: async () => (await import("./updates/command.js")).UPDATES,
  plan: async () => (await import("./plan/command.js")).planCommand(await COMMANDS.cast()),
  cast: async () => (await import("./cast/command.js")).CAST,
  compare: async () => (await import("./compare/command.js")).COMPARE,
  matmul: async () => (await import("./matmul/command.js")).MATMUL,
  texture: async () => (await import("./texture/command.js")).TEXTURE,
  explain: async () => (await import("./explain/command.js")).EXPLAIN,
  formats: async () => (await import("./formats/command.js")).FORMATS,
};
