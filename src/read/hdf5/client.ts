/** Calls the HDF5 library on its thread, which starts when first needed and never keeps the process alive. */

import { once } from "node:events";
import type { Worker } from "node:worker_threads";
import { damaged, type Source } from "../../bytes/source.js";
import { InputError } from "../../support/errors.js";
import { startWorker } from "../../support/workers.js";
import type { Calls, Reply, Request } from "./thread.js";

let worker: Worker | undefined;
/** Calls take turns, so that one file's failure is never another's. */
let lastCall: Promise<unknown> = Promise.resolve();
let openings = 0;

async function send(request: Request): Promise<unknown> {
  // What the library prints as it aborts is kept from the terminal.
  worker ??= startWorker("hdf5.mjs", { stdout: true, stderr: true });
  const thread = worker;
  const { label, size } = request.source;
  // Many times what the densest real file of this size takes.
  const seconds = Math.min(20 + Math.ceil((10 * size) / 2 ** 20), 600);
  // Counting ticks, and not time, keeps a process that was suspended from being taken to be stuck.
  let ticks = 0;
  const watch = setInterval(() => {
    const why = `the HDF5 library was still going round in it after ${seconds} seconds`;
    if (++ticks === seconds) thread.emit("error", damaged(label, "HDF5 file", why));
  }, 1000);
  let spent = true;
  try {
    thread.postMessage(request);
    const [reply] = (await once(thread, "message")) as Reply[];
    spent = "spent" in reply && reply.spent;
    if ("result" in reply) return reply.result;
    throw new InputError(reply.inputError);
  } finally {
    clearInterval(watch);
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
