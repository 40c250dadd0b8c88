/** Opens an input as a source, whatever it is: a file, a pipe, or either gzipped. */
import { closeSync, createReadStream, fstatSync, openSync } from "node:fs";
import { attempt, InputError, systemError } from "../errors.js";
import { printable } from "../text.js";
import { HEAD_BYTES, isGzip } from "./identify.js";
import type { ReadContext } from "./reader.js";
import { readUpTo, release, type Source } from "./source.js";
import { spool } from "./spool.js";

export const STDIN = "-";
/** Gives nothing when standard input is a terminal. */
export type Stdin = () => AsyncIterable<Uint8Array> | undefined;

/** Undefined for a pipe or a device, whose descriptor is then the caller's to close. */
function regularFile(descriptor: number, label: string): Source | undefined {
  const stats = fstatSync(descriptor);
  return stats.isFile() ? { label, store: descriptor, offset: 0, size: stats.size } : undefined;
}

async function openPlain(path: string, stdin: Stdin | undefined): Promise<Source> {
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

/** The caller releases the source. */
export async function openInput(
  path: string,
  stdin: Stdin | undefined,
  context: Pick<ReadContext, "advance">,
): Promise<Source> {
  const source = await openPlain(path, stdin);
  let kept = false;
  try {
    if (isGzip(readUpTo(source, 0, HEAD_BYTES))) return await (await import("./gzip.js")).gunzip(source, context);
    kept = true;
    return source;
  } finally {
    if (!kept) release(source);
  }
}

/** Lends a regular file to `use`. Anything else is not touched, because a pipe can be read only once. */
export function withFile<T>(path: string, use: (source: Source) => T): T | undefined {
  const label = printable(path);
  const descriptor = attempt(`read ${label}`, () => openSync(path, "r"));
  try {
    const source = regularFile(descriptor, label);
    return source && use(source);
  } finally {
    closeSync(descriptor);
  }
}
