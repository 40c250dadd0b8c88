import { beforeEach, expect, test, vi } from "vitest";
import { Threads } from "../../../src/measure/threads/threads.js";
import { FLOAT32 } from "../../../src/tensor/dtypes.js";

const machine = vi.hoisted(() => ({ cores: 64, takenMiB: 55, workers: [] }));

vi.mock("node:os", async (real) => ({ ...(await real()), availableParallelism: () => machine.cores }));
vi.mock("node:process", () => ({ memoryUsage: { rss: () => machine.takenMiB * 2 ** 20 } }));
vi.mock("../../../src/measure/threads/worker-queue.js", () => ({
  /** It never finishes a task, so every worker that may start does. */
  WorkerQueue: class {
    load = 0;
    gathers = false;
    constructor() {
      machine.workers.push(this);
    }
    run(_task, gathers) {
      this.load++;
      this.gathers ||= gathers;
      return new Promise(() => {});
    }
  },
}));

beforeEach(() => {
  Object.assign(machine, { cores: 64, takenMiB: 55, workers: [] });
});

async function submit(threads, times, gathers) {
  const values = {
    dtype: FLOAT32,
    shape: [2 ** 11, 2 ** 11],
    source: { store: {} },
    strides: gathers ? [1, 2 ** 11] : undefined,
  };
  threads.expect(2 ** 30);
  for (let time = 0; time < times; time++) await threads.submit({ run: () => {} }, gathers, [values], 2 ** 22);
}

test.each([
  ["a large machine", {}, undefined, 12],
  ["four cores", { cores: 4 }, undefined, 3],
  ["one core", { cores: 1 }, undefined, 0],
  ["a process that is large already", { takenMiB: 2000 }, undefined, 5],
  ["--threads 40", { cores: 2 }, 40, 39],
])("the workers for %s", async (_, settings, asked, expected) => {
  Object.assign(machine, settings);
  await submit(new Threads(asked), 100, false);
  expect(machine.workers.length).toBe(expected);
});

test.each([
  [0, { workers: 6, gatherers: 5 }],
  [10, { workers: 10, gatherers: 2 }],
  [100, { workers: 12, gatherers: 0 }],
])("after %i plain spans, the buffers for strided ones take the place of workers", async (plain, expected) => {
  const threads = new Threads(undefined);
  await submit(threads, plain, false);
  await submit(threads, 100, true);
  await submit(threads, 100, false);
  const { workers } = machine;
  expect({ workers: workers.length, gatherers: workers.filter(({ gathers }) => gathers).length }).toEqual(expected);
});

test("no worker starts for a task that comes after the end", async () => {
  const threads = new Threads(undefined);
  await threads.close();
  await submit(threads, 3, false);
  expect(machine.workers).toEqual([]);
});
