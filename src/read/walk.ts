/** Steps through a file's structure in little memory, and over its payloads without reading them. */

import { checkReaches, damaged, readUpTo, type Source, slice } from "../bytes/source.js";
import type { InputError } from "../support/errors.js";
import { checkLimit, LIMITS, type Limit } from "../support/limits.js";
import { quoted } from "../support/text.js";
import { type Dense, sizeFault } from "../tensor/dense.js";
import { isSize, product } from "../tensor/shape.js";

/** A short header takes one small read, and the window doubles for a longer one. */
const WINDOW_BYTES = { first: 512, most: 2 ** 14 };

export class Walk {
  position = 0;
  private window: Buffer = Buffer.alloc(0);
  private windowStart = 0;
  private characters = 0;

  /** `kind` completes "is a damaged …". */
  constructor(
    readonly source: Source,
    private readonly kind: string,
  ) {}

  damaged(why: string): InputError {
    return damaged(this.source.label, this.kind, why);
  }

  need(end: number, what: string): void {
    checkReaches(this.source, end, what);
  }

  limit(limit: Limit, found: number): void {
    checkLimit(this.source.label, limit, found);
  }

  /** Steps over the next bytes, and gives them as a source. */
  span(length: number, what = `part of the ${this.kind}`): Source {
    this.need(this.position + length, what);
    this.position += length;
    return slice(this.source, this.position - length, length);
  }

  /** Steps over the next bytes, and gives their place in the window. */
  private take(length: number): number {
    const { position } = this;
    if (position < this.windowStart || position + length > this.windowStart + this.window.length) {
      this.need(position + length, `part of the ${this.kind}`);
      const usual = Math.min(2 * this.window.length || WINDOW_BYTES.first, WINDOW_BYTES.most);
      this.window = readUpTo(this.source, position, Math.max(length, usual));
      this.windowStart = position;
    }
    this.position += length;
    return position - this.windowStart;
  }

  byte(): number {
    const at = this.take(1);
    return this.window[at];
  }

  bytes(length: number): Buffer {
    const at = this.take(length);
    return this.window.subarray(at, at + length);
  }

  /** One past 2^53 is rounded, which leaves it too large for any size. */
  unsigned(bytes: number, bigEndian = false): number {
    const at = this.take(bytes);
    let value = 0;
    for (let index = 0; index < bytes; index++)
      value = value * 256 + this.window[bigEndian ? at + index : at + bytes - 1 - index];
    return value;
  }

  utf8(length: number): string {
    const at = this.take(length);
    return this.window.toString("utf8", at, at + length);
  }

  name(length: number): string {
    this.need(this.position + length, "a name");
    this.limit(LIMITS.name, length);
    return this.utf8(length);
  }

  /** For a name that stays in memory. */
  kept(name: string): string {
    this.characters += name.length;
    this.limit(LIMITS.names, this.characters);
    return name;
  }

  checkShape(name: string, shape: number[]): void {
    if (![...shape, product(shape)].every(isSize)) throw this.damaged(`the shape of ${quoted(name)} is impossible`);
  }

  checkBytes(name: string, values: Dense): void {
    const fault = sizeFault(name, values);
    if (fault) throw this.damaged(fault);
  }
}
