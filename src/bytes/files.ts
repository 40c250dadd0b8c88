/** Files and pipes as sources. */

import { createReadStream, fstatSync, openSync, statSync } from "node:fs";
import { attempt, InputError, systemError } from "../support/errors.js";
import { printable } from "../support/text.js";
import type { Source } from "./source.js";
import { release } from "./source.js";
import { spool } from "./spool.js";

export const STDIN = "-";

/** Gives nothing when standard input is a terminal. */
export type Stdin = () => AsyncIterable<Uint8Array> | undefined;

/** Undefined for a pipe or a device, whose descriptor is then the caller's to close. */
function regularFile(descriptor: number, label: string): Source | undefined {
  const stats = fstatSync(descriptor);
  return stats.isFile() ? { label, store: descriptor, offset: 0, size: stats.size } : undefined;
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
    return regularFile(descriptor, label) ?? (await spool(label, createReadStream("", { fd: descriptor })));
  } catch (error) {
    throw systemError(error, `read ${label}`);
  }
}

/** Undefined for anything but a regular file, because a pipe can be read only once. The caller releases the source. */
export function openRegular(path: string): Source | undefined {
  const label = printable(path);
  return attempt(`read ${label}`, () =>
    statSync(path).isFile() ? regularFile(openSync(path, "r"), label) : undefined,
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
