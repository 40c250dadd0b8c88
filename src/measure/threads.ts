/** Shares tasks between the main thread and workers. The main thread takes one whenever the workers are full. */
import { availableParallelism } from "node:os";
import { runTask, type Task } from "./span.js";
import type { Result, WorkerQueue } from "./worker-queue.js";

/** Each costs about 15 MiB, and this many already outrun a disk. */
const MOST_DEFAULT_THREADS = 8;
/** A worker takes some 30 ms to start. The main thread gets through this much in that time. */
const WORKERS_FROM_BYTES = 2 ** 26;
/** Someone who asks for a number of threads gets a worker for each so many bytes, up to that number. */
const BYTES_PER_WORKER = 2 ** 22;
/** A smaller task costs more to send than to do. */
export const SMALLEST_SENT_BYTES = 2 ** 18;
/** So that a worker has its next task at hand while the main thread is busy with one of its own. */
const TASKS_PER_WORKER = 2;
/** How long the main thread may work before signals and timers get a turn. */
const TURN_MS = 50;

export class Threads {
  private readonly queues: WorkerQueue[] = [];
  private bytesSeen = 0;
  private lastTurn = Date.now();

  constructor(private readonly asked: number | undefined) {}

  /** Starts the workers that this many bytes in all are worth. */
  async expect(bytes: number): Promise<void> {
    if (this.asked === undefined && (bytes < WORKERS_FROM_BYTES || this.queues.length > 0)) return;
    const threads = this.asked ?? Math.min(availableParallelism(), MOST_DEFAULT_THREADS);
    const workers = Math.min(threads - 1, Math.floor(bytes / BYTES_PER_WORKER));
    while (this.queues.length < workers) this.queues.push(new (await import("./worker-queue.js")).WorkerQueue());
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
    if ((sendable && this.queues.length > 0) || Date.now() - this.lastTurn > TURN_MS) {
      await new Promise(setImmediate);
      this.lastTurn = Date.now();
    }
    const [idlest] = sendable ? this.queues.toSorted((left, right) => left.load - right.load) : [];
    return { result: idlest && idlest.load < TASKS_PER_WORKER ? idlest.run(task) : runTask(task) };
  }

  async close(): Promise<void> {
    await Promise.all(this.queues.map((queue) => queue.close()));
  }
}
