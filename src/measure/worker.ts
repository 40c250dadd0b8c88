/** What a worker thread runs. */
import { InputError } from "../errors.js";
import { runTask, type Task } from "./span.js";

/** An error would lose its class on the way back, so one about the input returns as data. */
export type Outcome = { result: ReturnType<typeof runTask> } | { inputError: string };

export default function work(task: Task): Outcome {
  try {
    return { result: runTask(task) };
  } catch (error) {
    if (error instanceof InputError) return { inputError: error.message };
    throw error;
  }
}
