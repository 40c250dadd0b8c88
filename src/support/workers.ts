import { setFlagsFromString } from "node:v8";
import { Worker, type WorkerOptions } from "node:worker_threads";
import { builtFile } from "./package.js";

/** Starts a thread on a file that the build makes. */
export function startWorker(name: string, options: WorkerOptions = {}): Worker {
  // Node 20 aborts the process if a worker ends while its code is being optimised in the background, which with many
  // workers is in one run of five. The flag applies to the threads that start from now on.
  setFlagsFromString("--no-concurrent-recompilation");
  return new Worker(builtFile(name), { execArgv: [], ...options });
}
