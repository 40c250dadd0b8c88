/** Gives bytes that cannot be read twice, or only by decoding, a place where they can be read at will. */

import { openSync, unlinkSync, writeSync } from "node:fs";
import { platform, tmpdir } from "node:os";
import { join } from "node:path";
import { attempt } from "../support/errors.js";
import { hold, isCrowded, letGo, spareTemporaries, temporaryFile } from "./descriptors.js";
import type { Source } from "./source.js";

/** Up to here a spool stays in memory. */
export const SMALL_BYTES = 2 ** 16;

/** Where a spool starts in its temporary file. */
interface Place {
  descriptor: number;
  offset: number;
}

/** The file loses its name at once, so no kind of exit can leave it behind. */
function openNameless(): number {
  const path = join(tmpdir(), `precision-scan-${Math.random().toString(36).slice(2)}`);
  const descriptor = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  return descriptor;
}

/** A file of its own gives its room back as soon as the spool is released, so files are shared only in a crowd. */
function claimPlace(): Place {
  const spare = isCrowded() ? [...spareTemporaries].at(-1) : undefined;
  const [descriptor, offset] = spare ?? [openNameless(), 0];
  spareTemporaries.delete(descriptor);
  hold(descriptor);
  return { descriptor, offset };
}

export class Spool {
  size = 0;
  private small: Buffer[] = [];
  private place: Place | undefined;

  constructor(private readonly label: string) {}

  append(bytes: Uint8Array): void {
    this.size += bytes.length;
    if (this.size <= SMALL_BYTES) {
      this.small.push(Buffer.from(bytes));
      return;
    }
    const unwritten = this.place ? bytes : Buffer.concat([...this.small.splice(0), bytes]);
    const write = (): void => {
      this.place ??= claimPlace();
      const { descriptor, offset } = this.place;
      const start = offset + this.size - unwritten.length;
      for (let written = 0; written < unwritten.length; ) {
        written += writeSync(descriptor, unwritten, written, unwritten.length - written, start + written);
      }
    };
    const hint = `Set ${platform() === "win32" ? "TEMP" : "TMPDIR"} to a writable folder with more room.`;
    attempt(`keep a temporary copy of ${this.label} in ${tmpdir()}`, write, hint);
  }

  /** What has been appended so far. It is not to be released. */
  soFar(): Source {
    const { label, size, place } = this;
    const store = place ? temporaryFile(place.descriptor, place.offset + size) : Buffer.concat(this.small);
    return { label, store, offset: place?.offset ?? 0, size, spooled: true };
  }

  /** Ends the appending. Either release this source or discard the spool. */
  source(): Source {
    if (this.place) spareTemporaries.set(this.place.descriptor, this.place.offset + this.size);
    return this.soFar();
  }

  discard(): void {
    if (this.place) letGo(this.place.descriptor);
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
