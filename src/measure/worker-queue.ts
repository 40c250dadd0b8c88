/**
 * One worker thread with its queue. A pool library would do, but loading one as a module, here and again in each
 * worker, adds a tenth to the time that a gigabyte takes.
 */
import { Worker } from "node:worker_threads";
import { InputError } from "../errors.js";
import { builtFile } from "../package.js";
import type { runTask, Task } from "./span.js";
import type { Outcome } from "./worker.js";

export type Result = ReturnType<typeof runTask>;

export class WorkerQueue {
  private readonly worker = new Worker(builtFile("worker.cjs"), { execArgv: [] });
  /** The worker answers in order. */
  private readonly waiting: { resolve(result: Result): void; reject(error: unknown): void }[] = [];
  private failure: unknown;

  constructor() {
    this.worker.on("message", (outcome: Outcome) => {
      const task = this.waiting.shift();
      if ("result" in outcome) task?.resolve(outcome.result);
      else task?.reject(new InputError(outcome.inputError));
    });
    this.worker.on("error", (error) => this.fail(error));
    this.worker.on("exit", () => this.fail(new Error("a worker thread stopped")));
  }

  private fail(error: unknown): void {
    this.failure ??= error;
    for (const task of this.waiting.splice(0)) task.reject(this.failure);
  }

  get load(): number {
    return this.waiting.length;
  }

  run(task: Task): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ resolve, reject });
      if (this.failure) this.fail(this.failure);
      else this.worker.postMessage(task);
    });
  }

  async close(): Promise<void> {
    await this.worker.terminate();
  }
}
