/** Reads a pickle from front to back through a small buffer. */

import { readUpTo, type Source, slice } from "../../bytes/source.js";
import { InputError } from "../../support/errors.js";
import { damagedPickle, LONGEST_TEXT } from "./objects.js";

const WINDOW_BYTES = 4 * LONGEST_TEXT;

export class Cursor {
  position = 0;
  private window: Buffer = Buffer.alloc(0);
  private windowStart = 0;

  constructor(readonly source: Source) {}

  damaged(why: string): InputError {
    return damagedPickle(this.source.label, `${why}, at byte ${this.position}`);
  }

  /** Steps over `length` bytes without reading them. */
  skip(length: number): Source {
    if (!(length >= 0 && this.position + length <= this.source.size)) {
      throw new InputError(`${this.source.label} is cut short inside its pickle.\nWas it still being written?`);
    }
    this.position += length;
    return slice(this.source, this.position - length, length);
  }

  /** Steps over a few bytes, and returns where they are in the window. */
  private take(length: number): number {
    if (this.position + length > this.windowStart + this.window.length) {
      this.window = readUpTo(this.source, this.position, WINDOW_BYTES);
      this.windowStart = this.position;
      if (length > this.window.length) this.skip(Infinity);
    }
    this.position += length;
    return this.position - length - this.windowStart;
  }

  byte(): number {
    if (this.position - this.windowStart < this.window.length) return this.window[this.position++ - this.windowStart];
    const start = this.take(1);
    return this.window[start];
  }

  bytes(length: number): Buffer {
    const start = this.take(length);
    return this.window.subarray(start, start + length);
  }

  unsigned(length: 1 | 2 | 4 | 8): number {
    const start = this.take(length);
    return length === 8 ? Number(this.window.readBigUInt64LE(start)) : this.window.readUIntLE(start, length);
  }

  text(length: number): string {
    const start = this.take(length);
    return this.window.toString("utf8", start, start + length);
  }

  line(): string {
    const bytes: number[] = [];
    for (let byte = this.byte(); byte !== 0x0a; byte = this.byte()) {
      if (bytes.push(byte) > LONGEST_TEXT) throw this.damaged("a line has no end (pickle protocol 0 is not read)");
    }
    return Buffer.from(bytes).toString("utf8");
  }
}
