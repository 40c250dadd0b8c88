/** Calls the HDF5 library on its thread, which starts when first needed and never keeps the process alive. */

import { once } from "node:events";
import type { Worker } from "node:worker_threads";
import type { Source } from "../../bytes/source.js";
import { InputError } from "../../support/errors.js";
import { startWorker } from "../../support/workers.js";
import { type Calls, damagedText, type Reply, type Request } from "./protocol.js";

let worker: Worker | undefined;
/** Calls take turns, so that one file's failure is never another's. */
let lastCall: Promise<unknown> = Promise.resolve();
let openings = 0;

/** Many times what the densest real file of this size takes. */
function allowedSeconds({ size }: Source): number {
  return Math.min(20 + Math.ceil((10 * size) / 2 ** 20), 600);
}

/** Counts ticks, and not time, so that a process that was suspended is not taken to be stuck. */
function watch(source: Source): { stuck: Promise<Reply>; stop(): void } {
  const seconds = allowedSeconds(source);
  const inputError = damagedText(source, `the HDF5 library was still going round in it after ${seconds} seconds`);
  let ticks = 0;
  let timer: NodeJS.Timeout | undefined;
  const stuck = new Promise<Reply>((resolve) => {
    timer = setInterval(() => ++ticks >= seconds && resolve({ inputError, spent: true }), 1000);
  });
  return { stuck, stop: () => clearInterval(timer) };
}

async function send(request: Request): Promise<unknown> {
  // What the library prints as it aborts is kept from the terminal.
  worker ??= startWorker("hdf5.mjs", { stdout: true, stderr: true });
  const thread = worker;
  const { stuck, stop } = watch(request.source);
  let spent = true;
  try {
    thread.postMessage(request);
    const reply = await Promise.race([once(thread, "message").then(([message]): Reply => message), stuck]);
    spent = "spent" in reply && reply.spent;
    if ("result" in reply) return reply.result;
    throw new InputError(reply.inputError);
  } finally {
    stop();
    thread.unref();
    if (spent) {
      worker = undefined;
      await thread.terminate();
    }
  }
}

export type Call = <Name extends keyof Calls>(
  name: Name,
  ...parameters: Parameters<Calls[Name]>
) => Promise<ReturnType<Calls[Name]>>;

export function connect(source: Source): Call {
  const opening = openings++;
  return (call, ...parameters) => {
    const result = lastCall.then(() => send({ opening, source, call, parameters }));
    lastCall = result.catch(() => undefined);
    return result as Promise<never>;
  };
}
