/** Gives bytes that cannot be read twice, or only by decoding, a place where they can be read at will. */
import { closeSync, openSync, unlinkSync, writeSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { attempt } from "../support/errors.js";
import type { Source } from "./source.js";

/** Up to here a spool stays in memory. */
export const SMALL_BYTES = 2 ** 16;
const WAY_OUT = "Set TMPDIR to a writable folder with more room.";

/** The file loses its name at once, so no kind of exit can leave it behind. */
function openNameless(): number {
  const path = join(tmpdir(), `precision-scan-${Math.random().toString(36).slice(2)}`);
  const descriptor = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  return descriptor;
}

export class Spool {
  size = 0;
  private small: Buffer[] = [];
  private descriptor: number | undefined;

  constructor(private readonly label: string) {}

  append(bytes: Uint8Array): void {
    this.size += bytes.length;
    if (this.size <= SMALL_BYTES) {
      this.small.push(Buffer.from(bytes));
      return;
    }
    const write = (): void => {
      this.descriptor ??= openNameless();
      for (const part of [...this.small.splice(0), bytes]) {
        for (let written = 0; written < part.length; ) written += writeSync(this.descriptor, part, written);
      }
    };
    attempt(`keep a temporary copy of ${this.label} in ${tmpdir()}`, write, WAY_OUT);
  }

  /** What has been appended so far. Either release one such source or discard the spool. */
  source(): Source {
    const store = this.descriptor ?? Buffer.concat(this.small);
    return { label: this.label, store, offset: 0, size: this.size, spooled: true };
  }

  discard(): void {
    if (this.descriptor !== undefined) closeSync(this.descriptor);
  }
}

export async function spool(label: string, chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<Source> {
  const copy = new Spool(label);
  try {
    for await (const chunk of chunks) copy.append(chunk);
    return copy.source();
  } catch (error) {
    copy.discard();
    throw error;
  }
}
