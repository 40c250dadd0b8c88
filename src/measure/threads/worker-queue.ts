/**
 * One worker thread with its queue. A pool library would do, but loading one as a module, here and again in each
 * worker, adds a tenth to the time that a gigabyte takes.
 */

import { InputError } from "../../support/errors.js";
import { startWorker } from "../../support/workers.js";
import { FINISH, type Reply, type Request, type Task } from "./task.js";

export class WorkerQueue {
  /** Its garbage is small and short-lived, and room for more would add a quarter to its memory. */
  private readonly worker = startWorker("worker.cjs", { resourceLimits: { maxYoungGenerationSizeMb: 3 } });
  /** The worker answers in order. */
  private readonly waiting: { resolve(result: unknown): void; reject(error: unknown): void }[] = [];
  private failure: unknown;

  constructor() {
    this.worker.on("message", (reply: Reply) => {
      const task = this.waiting.shift();
      if ("result" in reply) task?.resolve(reply.result);
      else task?.reject(new InputError(reply.inputError));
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

  run<Input, Result>({ name }: Task<Input, Result>, input: Input): Promise<Result> {
    return new Promise<unknown>((resolve, reject) => {
      this.waiting.push({ resolve, reject });
      if (this.failure) this.fail(this.failure);
      else this.worker.postMessage({ task: name, input } satisfies Request);
    }) as Promise<Result>;
  }

  /** Node aborts the whole process if a worker is stopped inside some of its file calls, so its tasks end first. */
  async close(): Promise<void> {
    await this.run(FINISH, undefined).catch(() => {});
    await this.worker.terminate();
  }
}
