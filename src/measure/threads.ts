/** Shares tasks between the main thread and workers. The main thread takes one whenever the workers are full. */
import { availableParallelism } from "node:os";
import type { Tinypool } from "tinypool";
import { InputError } from "../errors.js";
import { builtFile } from "../package.js";
import { runTask, type Task } from "./span.js";
import type { Outcome } from "./worker.js";

/** Each costs about 15 MiB, and this many already outrun a disk. */
const MOST_DEFAULT_THREADS = 8;
/** A worker takes some 30 ms to start. The main thread gets through this much in that time. */
const WORKERS_FROM_BYTES = 2 ** 26;
/** A smaller task costs more to send than to do. */
const SMALLEST_SENT_BYTES = 2 ** 18;
/** So that a worker has its next task at hand while the main thread is busy with one of its own. */
const TASKS_PER_WORKER = 2;
/** How long the main thread may work before signals and timers get a turn. */
const TURN_MS = 50;

type Result = ReturnType<typeof runTask>;

export class Threads {
  private readonly workers: number;
  private readonly workersFromBytes: number;
  private pool?: Tinypool;
  private sent = 0;
  private bytesSeen = 0;
  private lastTurn = Date.now();

  /** Someone who asks for a number of threads gets them as soon as there is anything to share. */
  constructor(threads: number | undefined) {
    this.workers = (threads ?? Math.min(availableParallelism(), MOST_DEFAULT_THREADS)) - 1;
    this.workersFromBytes = threads === undefined ? WORKERS_FROM_BYTES : WORKERS_FROM_BYTES / 4;
  }

  /** Starts the workers, if there are to be this many bytes in all. */
  async expect(bytes: number): Promise<void> {
    if (this.pool || this.workers === 0 || bytes < this.workersFromBytes) return;
    const { Tinypool } = await import("tinypool");
    const workers = Math.min(this.workers, Math.max(MOST_DEFAULT_THREADS, Math.ceil(bytes / 2 ** 24)));
    this.pool ??= new Tinypool({
      filename: builtFile("measure/worker.js"),
      minThreads: workers,
      maxThreads: workers,
      concurrentTasksPerWorker: TASKS_PER_WORKER,
      execArgv: [],
    });
  }

  private async send(pool: Tinypool, task: Task): Promise<Result> {
    this.sent++;
    try {
      const outcome: Outcome = await pool.run(task);
      if ("inputError" in outcome) throw new InputError(outcome.inputError);
      return outcome.result;
    } finally {
      this.sent--;
    }
  }

  /** Resolves when another task may be submitted. The result may come later. */
  async submit(task: Task): Promise<{ result: Result | Promise<Result> }> {
    const { values, count } = task.span;
    const bytes = count * values.dtype.bytes;
    const sendable = typeof values.source.store === "number" && bytes >= SMALLEST_SENT_BYTES;
    if (sendable) {
      this.bytesSeen += bytes;
      await this.expect(this.bytesSeen);
    }
    if ((sendable && this.sent > 0) || Date.now() - this.lastTurn > TURN_MS) {
      await new Promise(setImmediate);
      this.lastTurn = Date.now();
    }
    const { pool } = this;
    const room = pool && this.sent < pool.options.maxThreads * TASKS_PER_WORKER;
    return { result: room && sendable ? this.send(pool, task) : runTask(task) };
  }

  async close(): Promise<void> {
    await this.pool?.destroy();
  }
}
