/** Work that any thread can do. Its input and its result are plain data. Every task is listed in `worker.ts`. */

import { checkingAfterwards } from "../../bytes/descriptors.js";
import { finishOptimising } from "../../support/optimiser.js";

export interface Task<Input, Result> {
  name: string;
  run(input: Input): Result;
}

export function defineTask<Input, Result>(name: string, run: (input: Input) => Result): Task<Input, Result> {
  return { name, run: (input) => checkingAfterwards(() => run(input)) };
}

/** A worker's last task. */
export const FINISH = defineTask("finish", finishOptimising);

export interface Request {
  task: string;
  input: unknown;
}

/** An error would lose its class on the way back, so one about the input returns as data. */
export type Reply = { result: unknown } | { inputError: string };
