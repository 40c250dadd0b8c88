/** Shares tasks between the main thread and workers. The main thread takes one whenever the workers are full. */

import { availableParallelism } from "node:os";
import { crossesThreads } from "../../bytes/source.js";
import { sumOf } from "../../support/collections.js";
import { sourcesOf, type Values } from "../../tensor/values.js";
import type { Task } from "./task.js";
import { WorkerQueue } from "./worker-queue.js";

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

/** A failure is raised when the promise is awaited, which may be well after it happens. */
export function awaitedLater<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}

export class Threads {
  private readonly queues: WorkerQueue[] = [];
  private bytesSeen = 0;
  private lastTurn = Date.now();

  constructor(private readonly asked: number | undefined) {}

  /** Starts the workers that this many bytes in all are worth. */
  expect(bytes: number): void {
    if (this.asked === undefined && (bytes < WORKERS_FROM_BYTES || this.queues.length > 0)) return;
    const threads = this.asked ?? Math.min(availableParallelism(), MOST_DEFAULT_THREADS);
    const workers = Math.min(threads - 1, Math.floor(bytes / BYTES_PER_WORKER));
    while (this.queues.length < workers) this.queues.push(new WorkerQueue());
  }

  owesTurn(): boolean {
    return Date.now() - this.lastTurn > TURN_MS;
  }

  /** Lets signals, timers and the workers' replies in. */
  async giveTurn(): Promise<void> {
    await new Promise(setImmediate);
    this.lastTurn = Date.now();
  }

  /**
   * Resolves when another task may be submitted. The result may come later.
   * The task reads `count` numbers of each of `tensors`.
   */
  async submit<Input, Result>(
    task: Task<Input, Result>,
    input: Input,
    tensors: readonly Values[],
    count: number,
  ): Promise<{ result: Result | Promise<Result> }> {
    const bytes = count * sumOf(tensors, ({ dtype }) => dtype.bytes);
    const sendable = bytes >= SMALLEST_SENT_BYTES && tensors.flatMap(sourcesOf).every(crossesThreads);
    if (sendable) {
      this.bytesSeen += bytes;
      this.expect(this.bytesSeen);
    }
    if ((sendable && this.queues.length > 0) || this.owesTurn()) await this.giveTurn();
    const [idlest] = sendable ? this.queues.toSorted((left, right) => left.load - right.load) : [];
    if (!idlest || idlest.load >= TASKS_PER_WORKER) return { result: task.run(input) };
    return { result: awaitedLater(idlest.run({ task: task.name, input }) as Promise<Result>) };
  }

  async close(): Promise<void> {
    await Promise.all(this.queues.map((queue) => queue.close()));
  }
}

export async function withThreads<T>(asked: number | undefined, use: (threads: Threads) => Promise<T>): Promise<T> {
  const threads = new Threads(asked);
  try {
    return await use(threads);
  } finally {
    await threads.close();
  }
}
