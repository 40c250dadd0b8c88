/**
 * V8 reserves 10 GiB of addresses for each WebAssembly memory, so that it can leave out bounds checks. Under `ulimit -v`,
 * as on many clusters, that fails, and only a flag at Node's start turns it off.
 */

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { NO_RESERVE_FLAG } from "../support/package.js";

function isAddressSpaceLimited(): boolean {
  try {
    return /^Max address space +\d/m.test(readFileSync("/proc/self/limits", "utf8"));
  } catch {
    // Only Linux has this file, and only Linux enforces the limit.
    return false;
  }
}

export function needsRestart(process: NodeJS.Process): boolean {
  // Node builds its set of flags when that is first touched, which takes a thirtieth of a small scan.
  if (!isAddressSpaceLimited() || process.execArgv.includes(NO_RESERVE_FLAG)) return false;
  return process.allowedNodeEnvironmentFlags.has(NO_RESERVE_FLAG);
}

/** The standard streams, and those that a shell opened for an argument such as `<(zcat x.gz)`. */
function inheritedBy(words: string[]): (number | "ignore")[] {
  const named = words.flatMap((word) => /\/(?:dev|proc\/self)\/fd\/(\d+)/.exec(word)?.[1] ?? []).map(Number);
  const kept = [0, 1, 2, ...named];
  return Array.from({ length: Math.max(...kept) + 1 }, (_, number) => (kept.includes(number) ? number : "ignore"));
}

/** Runs the same command with the flag, and ends as that does. */
export async function restart(process: NodeJS.Process, signals: readonly NodeJS.Signals[]): Promise<void> {
  const { spawn } = await import("node:child_process");
  const words = process.argv.slice(1);
  // glibc otherwise reserves 64 MiB more for each of Node's threads.
  const env = { MALLOC_ARENA_MAX: "2", ...process.env };
  const child = spawn(process.execPath, [NO_RESERVE_FLAG, ...process.execArgv, ...words], {
    stdio: inheritedBy(words),
    env,
  });
  const forward = (signal: NodeJS.Signals): void => void child.kill(signal);
  for (const signal of signals) process.on(signal, forward);
  const [status, signal] = await once(child, "exit");
  for (const signal of signals) process.off(signal, forward);
  if (signal) process.kill(process.pid, signal);
  else process.exitCode = status;
}
