/** What a worker thread runs: it answers each task in turn. */
import { parentPort } from "node:worker_threads";
import { InputError } from "../errors.js";
import { runTask, type Task } from "./span.js";

/** An error would lose its class on the way back, so one about the input returns as data. */
export type Outcome = { result: ReturnType<typeof runTask> } | { inputError: string };

function work(task: Task): Outcome {
  try {
    return { result: runTask(task) };
  } catch (error) {
    if (error instanceof InputError) return { inputError: error.message };
    throw error;
  }
}

parentPort?.on("message", (task: Task) => parentPort?.postMessage(work(task)));
