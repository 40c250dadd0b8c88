/** What a worker thread runs: it answers each request in turn. */

import { parentPort } from "node:worker_threads";
import { QUANTISE } from "./commands/cast/checkpoint/quantise.js";
import { ENCODE_SPAN } from "./commands/cast/encode.js";
import { FIND_DIFFERENCES } from "./commands/compare/differences.js";
import { COUNT_LOST } from "./commands/updates/lost.js";
import { FIND_AMAXES } from "./measure/amax-passes.js";
import { MEASURE_SPAN } from "./measure/tensor.js";
import { FINISH, type Reply, type Request, type Task } from "./measure/threads/task.js";
import { WEIGH_ERRORS } from "./measure/weighted.js";
import { POOL_LINES } from "./report/recording/pooling.js";
import { InputError } from "./support/errors.js";
// Values come here ready made, so nothing else loads their decoders.
import "./tensor/packed/bitmask.js";
import "./tensor/packed/codebook.js";
import "./tensor/packed/marlin.js";
import "./tensor/packed/scaled.js";

const TASKS: Task<never, unknown>[] = [
  FINISH,
  MEASURE_SPAN,
  FIND_AMAXES,
  ENCODE_SPAN,
  QUANTISE,
  COUNT_LOST,
  FIND_DIFFERENCES,
  WEIGH_ERRORS,
  POOL_LINES,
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
