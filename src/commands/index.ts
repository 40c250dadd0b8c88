/** Every command, under the question that it answers. The first is the default. */

import { CAST } from "./cast/command.js";
import { COMPARE } from "./compare/command.js";
import { EXPLAIN } from "./explain/command.js";
import { FORMATS } from "./formats/command.js";
import { MATMUL } from "./matmul/command.js";
import { planCommand } from "./plan/command.js";
import { RECORD } from "./record/command.js";
import { REPORT } from "./report/command.js";
import { SCAN } from "./scan/command.js";
import type { CommandSpec } from "./spec.js";
import { TEXTURE } from "./texture/command.js";
import { TRIAL } from "./trial/command.js";
import { UPDATES } from "./updates/command.js";

const PLAN = planCommand(CAST);

export const QUESTIONS: { question: string; commands: CommandSpec[] }[] = [
  {
    question: "Will it run in 16 bits or TF32, and at what loss scale?",
    commands: [SCAN, TRIAL, RECORD, REPORT, UPDATES],
  },
  { question: "Which tensors can take fewer bits, and did the conversion go right?", commands: [PLAN, CAST, COMPARE] },
  { question: "What will the hardware compute?", commands: [MATMUL, TEXTURE, EXPLAIN, FORMATS] },
];

export const COMMANDS = QUESTIONS.flatMap(({ commands }) => commands);
