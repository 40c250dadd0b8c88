import { createRequire } from "node:module";

/**
 * For a worker to call before it is stopped. Node 20 aborts the process if a worker ends while its code is being
 * optimised in the background, which with many workers is in one run of seven. Starting coverage waits for that work,
 * and concerns only this thread, whereas V8's flag for it would change the whole process.
 */
export function finishOptimising(): void {
  const { Session } = createRequire(import.meta.url)("node:inspector") as typeof import("node:inspector");
  const session = new Session();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.startPreciseCoverage");
  session.disconnect();
}
