/** Shares tasks between the main thread and workers. The main thread takes one whenever the workers are full. */

import { availableParallelism } from "node:os";
import { memoryUsage } from "node:process";
import { crossesThreads, type Source } from "../../bytes/source.js";
import { greatest, sumOf } from "../../support/collections.js";
import { isStrided, sourcesOf, type Values } from "../../tensor/values.js";
import type { Task } from "./task.js";
import type { WorkerQueue } from "./worker-queue.js";

/**
 * In MiB. Unless a number of threads is asked for, workers fill the process up to `full`, which leaves room within 256
 * for a command's own buffers. They get `least` if it is large already, as a program that uses the library may be.
 * A worker that has gathered a strided span keeps a buffer for that, and so does one that decodes a pair's codes.
 * One that parses a recording holds a few steps' objects.
 */
const MEMORY = { full: 222, least: 77, worker: 13, gathering: 17, pairedCodes: 5, parsing: 50 };
/** A worker takes some 40 ms to start. The main thread gets through this much in that time. */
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

/** Work that has been handed out. It is wrapped, so that waiting for room on the threads does not wait for the work. */
export interface Submitted<Result> {
  result: Result | Promise<Result>;
}

/** Hands out each item's work in turn. The results are in the items' order, whichever threads they come from. */
export async function submitEach<Item, Result>(
  items: readonly Item[],
  submit: (item: Item) => Promise<Submitted<Result>>,
): Promise<{ result: Promise<Result[]> }> {
  const results: Submitted<Result>["result"][] = [];
  for (const item of items) results.push((await submit(item)).result);
  return { result: awaitedLater(Promise.all(results)) };
}

export class Threads {
  private readonly queues: WorkerQueue[] = [];
  private allowed = 0;
  private roomMiB = Infinity;
  private workerMiB = MEMORY.worker;
  /** The first so many of the workers may gather. */
  private gatherers = 0;
  private readonly followed = new Set<Promise<unknown>>();
  private readonly failures: unknown[] = [];
  private isClosed = false;
  private bytesSeen = 0;
  private lastTurn = Date.now();

  constructor(private readonly asked: number | undefined) {}

  /** Allows the workers that this many bytes in all are worth. They start when there is a task for them. */
  expect(bytes: number): void {
    if (this.asked !== undefined) {
      this.allowed = Math.max(this.allowed, Math.min(this.asked - 1, Math.floor(bytes / BYTES_PER_WORKER)));
    } else if (bytes >= WORKERS_FROM_BYTES && this.roomMiB === Infinity) {
      this.allowed = availableParallelism() - 1;
      this.roomMiB = Math.max(MEMORY.full - memoryUsage.rss() / 2 ** 20, MEMORY.least);
    }
  }

  /** Said before any task, since a worker that has started for a plain pair is not stopped again. */
  expectPairedCodes(): void {
    this.workerMiB = MEMORY.worker + MEMORY.pairedCodes;
  }

  /** Likewise. */
  expectParsing(): void {
    this.workerMiB = MEMORY.worker + MEMORY.parsing;
  }

  private hasRoomFor(workers: number, gatherers: number): boolean {
    // After a failure a task may still come, and a worker that started for it would keep the process alive.
    if (this.isClosed) return false;
    return workers <= this.allowed && workers * this.workerMiB + gatherers * MEMORY.gathering <= this.roomMiB;
  }

  /**
   * The least busy worker, which is a new one if all are at work, for a task of so many bytes. Undefined if they are all
   * full, and the main thread should do it.
   */
  private async workerWithRoom(bytes: number, gathers: boolean): Promise<WorkerQueue | undefined> {
    const { queues } = this;
    this.bytesSeen += bytes;
    this.expect(this.bytesSeen);
    if (queues.length > 0 || this.owesTurn()) await this.giveTurn();
    if (this.allowed === 0) return undefined;
    const { WorkerQueue } = await import("./worker-queue.js");
    const able = (): WorkerQueue[] => (gathers ? queues.slice(0, this.gatherers) : queues);
    if (able().every(({ load }) => load > 0)) {
      const gatherers = this.gatherers + Number(gathers);
      const workers = gathers ? Math.max(queues.length, gatherers) : queues.length + 1;
      if (this.hasRoomFor(workers, gatherers)) {
        this.gatherers = gatherers;
        if (workers > queues.length) queues.push(new WorkerQueue());
      }
    }
    const idlest = greatest(able(), ({ load }) => -load);
    return idlest?.load < TASKS_PER_WORKER ? idlest : undefined;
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
  ): Promise<Submitted<Result>> {
    const bytes = count * sumOf(tensors, ({ dtype }) => dtype.bytes);
    return this.submitReading(task, input, tensors.flatMap(sourcesOf), bytes, tensors.some(isStrided));
  }

  /** The same for a task that reads so many bytes of `sources`. */
  async submitReading<Input, Result>(
    task: Task<Input, Result>,
    input: Input,
    sources: readonly Source[],
    bytes: number,
    gathers = false,
  ): Promise<Submitted<Result>> {
    const sendable = bytes >= SMALLEST_SENT_BYTES && sources.every(crossesThreads);
    if (!sendable && this.owesTurn()) await this.giveTurn();
    const worker = sendable ? await this.workerWithRoom(bytes, gathers) : undefined;
    return { result: worker ? awaitedLater(worker.run(task, input)) : task.run(input) };
  }

  /** For work that goes on while more is submitted. It ends before the threads close, and its failure is kept. */
  follow<Result>(work: Promise<Result>): Promise<Result> {
    work.catch((error) => this.failures.push(error)).then(() => this.followed.delete(work));
    this.followed.add(work);
    return work;
  }

  /** Raises the first failure of the work that is followed, so that no more is started. */
  check(): void {
    if (this.failures.length > 0) throw this.failures[0];
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.followed);
    this.isClosed = true;
    await Promise.all(this.queues.map((queue) => queue.close()));
  }
}

export async function withThreads<T>(asked: number | undefined, use: (threads: Threads) => Promise<T>): Promise<T> {
  const threads = new Threads(asked);
  const result = await use(threads).finally(() => threads.close());
  threads.check();
  return result;
}
