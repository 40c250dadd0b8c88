/** Where a JSON file's numbers go as they are parsed: one float64 sequence, of which each tensor is a range. */

import { bytesOf, readInto, type Source } from "../../bytes/source.js";
import { Spool } from "../../bytes/spool.js";

const BUFFERED = 2 ** 15;

export class NumberStore {
  readonly buffer = new Float64Array(BUFFERED);
  filled = 0;
  private readonly spool: Spool;

  constructor(label: string) {
    this.spool = new Spool(label);
  }

  get length(): number {
    return this.spool.size / 8 + this.filled;
  }

  flush(): void {
    this.spool.append(bytesOf(this.buffer.subarray(0, this.filled)));
    this.filled = 0;
  }

  push(value: number): void {
    if (this.filled === BUFFERED) this.flush();
    this.buffer[this.filled++] = value;
  }

  read(start: number, count: number): Float64Array {
    const inBuffer = start - this.spool.size / 8;
    if (inBuffer >= 0) return this.buffer.slice(inBuffer, inBuffer + count);
    const numbers = new Float64Array(count);
    this.flush();
    readInto(this.spool.soFar(), start * 8, bytesOf(numbers));
    return numbers;
  }

  source(): Source {
    this.flush();
    return this.spool.source();
  }

  discard(): void {
    this.spool.discard();
  }
}
