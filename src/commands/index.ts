/** Every command. Only the scan's code loads before a command is chosen. */

import { SCAN } from "./scan/command.js";
import type { CommandSpec } from "./spec.js";

type Load = () => Promise<CommandSpec>;

/** The commands, under the question that each answers. */
export const QUESTIONS: Record<string, Record<string, [summary: string, load: Load]>> = {
  "Will it run in 16 bits or TF32, and at what loss scale?": {
    scan: ["show what each format does to the tensors (the default command)", async () => SCAN],
    trial: [
      "replay a PyTorch program's model in each precision, and measure its outputs",
      async () => (await import("./trial/command.js")).TRIAL,
    ],
    record: [
      "run a PyTorch program, and judge the result of every operation",
      async () => (await import("./record/command.js")).RECORD,
    ],
    report: [
      "merge, render and gate saved reports, without the tensors",
      async () => (await import("./report/command.js")).REPORT,
    ],
    updates: [
      "count the updates that vanish when weights are kept in a format",
      async () => (await import("./updates/command.js")).UPDATES,
    ],
  },
  "Which tensors can take fewer bits, and did the conversion go right?": {
    plan: [
      "choose a cast for each tensor, by the harm that its errors do",
      async () => (await import("./plan/command.js")).planCommand(await COMMANDS.cast()),
    ],
    cast: ["write the tensors in a narrower format", async () => (await import("./cast/command.js")).CAST],
    compare: [
      "find the first tensor that a conversion or another run got wrong",
      async () => (await import("./compare/command.js")).COMPARE,
    ],
  },
  "What will the hardware compute?": {
    matmul: ["compute X·W + bias as a GPU's tensor cores do", async () => (await import("./matmul/command.js")).MATMUL],
    texture: [
      "compare FP32 and FP16 textures, filtered by an H100 or in software",
      async () => (await import("./texture/command.js")).TEXTURE,
    ],
    explain: [
      "show a value in each format: result, bits, neighbours and error",
      async () => (await import("./explain/command.js")).EXPLAIN,
    ],
    formats: ["list each format's limits", async () => (await import("./formats/command.js")).FORMATS],
  },
};

export const COMMANDS: Record<string, Load> = Object.fromEntries(
  Object.values(QUESTIONS).flatMap((commands) => Object.entries(commands).map(([name, [, load]]) => [name, load])),
);
