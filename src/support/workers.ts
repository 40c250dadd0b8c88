import { Worker, type WorkerOptions } from "node:worker_threads";
import { builtFile } from "./package.js";

/** Starts a thread on a file that the build makes. */
export function startWorker(name: string, options: WorkerOptions = {}): Worker {
  return new Worker(builtFile(name), { execArgv: [], ...options });
}
