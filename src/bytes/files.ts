/** Files and pipes as sources. */

import { type BigIntStats, createReadStream, fstatSync, openSync, statSync } from "node:fs";
import { attempt, InputError, systemError } from "../support/errors.js";
import { printable } from "../support/text.js";
import { inputFile } from "./descriptors.js";
import { release, type Source } from "./source.js";
import { spool } from "./spool.js";

export const STDIN = "-";

/** Gives nothing when standard input is a terminal. */
export type Stdin = () => AsyncIterable<Uint8Array> | undefined;

/** Undefined for a pipe or a device, whose descriptor is then the caller's to close. */
function regularFile(path: string, descriptor: number, label: string): Source | undefined {
  const stats = fstatSync(descriptor, { bigint: true });
  if (!stats.isFile()) return undefined;
  const store = inputFile(path, descriptor, stats);
  return { label, store, offset: 0, size: store.size };
}

/** The caller releases the source. */
export async function openPlain(path: string, stdin: Stdin | undefined): Promise<Source> {
  const label = path === STDIN ? "standard input" : printable(path);
  try {
    if (path === STDIN) {
      const piped = stdin?.();
      if (!piped) throw new InputError("nothing is piped to standard input.\nPipe a file in, or give its path.");
      return await spool(label, piped);
    }
    const descriptor = openSync(path, "r");
    return regularFile(path, descriptor, label) ?? (await spool(label, createReadStream("", { fd: descriptor })));
  } catch (error) {
    throw systemError(error, `read ${label}`);
  }
}

/** Undefined for anything but a regular file, because a pipe can be read only once. The caller releases the source. */
export function openRegular(path: string): Source | undefined {
  const label = printable(path);
  return attempt(`read ${label}`, () =>
    statSync(path).isFile() ? regularFile(path, openSync(path, "r"), label) : undefined,
  );
}

/** Lends a regular file to `use`. */
export function withFile<T>(path: string, use: (source: Source) => T): T | undefined {
  const source = openRegular(path);
  try {
    return source && use(source);
  } finally {
    if (source) release(source);
  }
}

/** Undefined for whatever cannot be looked at. In BigInts, because a Windows file's number takes all of 64 bits. */
export function statOf(path: string): BigIntStats | undefined {
  try {
    return statSync(path, { bigint: true });
  } catch {
    return undefined;
  }
}

/** Refuses an output that is the same file as `input`, by whatever path or link. */
export function protectInput(input: string, outputs: readonly string[] = []): void {
  for (const output of outputs) {
    const written = statOf(output);
    const read = written && statOf(input === STDIN ? "/dev/stdin" : input);
    if (!read || read.ino !== written.ino || read.dev !== written.dev) continue;
    throw new InputError(
      `cannot write ${printable(output)}: it is also an input, and would be replaced.\nChoose another name.`,
    );
  }
}
