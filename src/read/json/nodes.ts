/** What remains of a JSON file: its numbers in one float64 sequence, and nodes that say which range is which tensor. */

import { bytesOf, readInto, type Source } from "../../bytes/source.js";
import type { Spool } from "../../bytes/spool.js";
import { type Skip, skip, unread } from "../skips.js";

const BUFFERED = 2 ** 15;

export class NumberStore {
  readonly buffer = new Float64Array(BUFFERED);
  filled = 0;

  constructor(private readonly spool: Spool) {}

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
}

export interface Tensor {
  kind: "tensor";
  /** Where its numbers start in the store. */
  start: number;
  shape: number[];
  hasNulls: boolean;
}

/** A value with no tensor in it leaves none. */
export type Node = (
  | Tensor
  | { kind: "group"; children: [key: string, node: Node][] }
  | { kind: "skipped"; skip: Skip }
  /** An error, but only for someone who selects this entry. */
  | { kind: "faulty"; fault: () => string }
) & {
  /** A record's own name, which replaces its index in a list. */
  name?: string;
  /** Records are tensors of their own, never rows of a larger one. */
  record?: boolean;
};

export function unreadNode(reason: string, bytes?: number): Node {
  return { kind: "skipped", skip: unread(reason, bytes) };
}

export function skipped(reason: string, code: "not-floating" | "bookkeeping" = "not-floating"): Node {
  return { kind: "skipped", skip: skip(code, reason) };
}
