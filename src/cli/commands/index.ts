/** Every command, under the question that it answers. The first is the default. */

import { CAST } from "./cast.js";
import { COMPARE } from "./compare.js";
import { EXPLAIN } from "./explain.js";
import { FORMATS } from "./formats.js";
import { MATMUL } from "./matmul.js";
import { PLAN } from "./plan.js";
import { RECORD } from "./record.js";
import { REPORT } from "./report.js";
import { SCAN } from "./scan.js";
import type { CommandSpec } from "./spec.js";
import { TEXTURE } from "./texture.js";
import { UPDATES } from "./updates.js";

export const QUESTIONS: { question: string; commands: CommandSpec[] }[] = [
  { question: "Will it run in 16 bits, and at what loss scale?", commands: [SCAN, RECORD, REPORT, UPDATES] },
  { question: "Which tensors can take fewer bits, and did the conversion go right?", commands: [PLAN, CAST, COMPARE] },
  { question: "What will the hardware compute?", commands: [MATMUL, TEXTURE, EXPLAIN, FORMATS] },
];

export const COMMANDS = QUESTIONS.flatMap(({ commands }) => commands);
