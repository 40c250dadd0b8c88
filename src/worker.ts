/** What a worker thread runs: it answers each request in turn. */

import { parentPort } from "node:worker_threads";
import { FIND_DIFFERENCES } from "./compare/differences.js";
import { FIND_PEAKS } from "./measure/peak-passes.js";
import { MEASURE_SPAN } from "./measure/tensor.js";
import { FINISH, type Reply, type Request, type Task } from "./measure/threads/task.js";
import { WEIGH_ERRORS } from "./plan/damage.js";
import { InputError } from "./support/errors.js";
import { COUNT_LOST } from "./updates/lost.js";
import { QUANTISE } from "./write/checkpoint/quantise.js";
import { ENCODE_SPAN } from "./write/encode.js";

const TASKS: Task<never, unknown>[] = [
  FINISH,
  MEASURE_SPAN,
  FIND_PEAKS,
  ENCODE_SPAN,
  QUANTISE,
  COUNT_LOST,
  FIND_DIFFERENCES,
  WEIGH_ERRORS,
];
const BY_NAME = new Map(TASKS.map((task) => [task.name, task]));

function work({ task, input }: Request): Reply {
  const known = BY_NAME.get(task);
  if (!known) throw new Error(`the worker has no task named ${task}`);
  try {
    return { result: known.run(input as never) };
  } catch (error) {
    if (error instanceof InputError) return { inputError: error.message };
    throw error;
  }
}

parentPort?.on("message", (request: Request) => parentPort?.postMessage(work(request)));
