/** The numbers under the keys "0", "1", ... of an object, which is how JavaScript writes a typed array. */

import { checkLimit, LIMITS } from "../../support/limits.js";
import { FLOAT64 } from "../../tensor/dtypes.js";
import { type Node, skipped, unreadNode } from "./nodes.js";
import type { NumberStore } from "./number-store.js";

export const INDEX_KEY = /^(0|[1-9]\d{0,14})$/;

export class Indexed {
  private readonly start: number;
  private length = 0;
  private nulls = 0;
  private hasFractions = false;
  private interrupted = false;
  /** The keys, from the first that was out of order. Writers that sort keys put "10" before "2". */
  private readonly lateKeys: number[] = [];

  constructor(
    private readonly store: NumberStore,
    private readonly label: string,
  ) {
    this.start = store.length;
  }

  add(key: number, value: number | null): void {
    this.interrupted ||= this.store.length !== this.start + this.length;
    if (this.lateKeys.length > 0 || key !== this.length)
      checkLimit(this.label, LIMITS.unorderedKeys, this.lateKeys.push(key));
    this.store.push(value ?? NaN);
    this.nulls += Number(value === null);
    this.hasFractions ||= value !== null && !Number.isInteger(value);
    this.length++;
  }

  /** Appends the numbers to the store again, in order. False if the keys are not each index once. */
  private sort(): boolean {
    const { store, lateKeys, length } = this;
    const inOrder = length - lateKeys.length;
    if (lateKeys.some((key) => key < inOrder || key >= length) || new Set(lateKeys).size < lateKeys.length)
      return false;
    checkLimit(this.label, LIMITS.unorderedKeys, length);
    const numbers = store.read(this.start, length);
    numbers.slice(inOrder).forEach((value, index) => {
      numbers[lateKeys[index]] = value;
    });
    for (const value of numbers) store.push(value);
    return true;
  }

  finish(): Node {
    const start = this.lateKeys.length > 0 ? this.store.length : this.start;
    if (this.interrupted || (this.lateKeys.length > 0 && !this.sort())) {
      // Whole numbers under such keys are a vocabulary or a table of labels.
      const reason = "numbers whose keys do not count up from 0";
      return this.hasFractions ? unreadNode(reason, this.length * FLOAT64.bytes) : skipped(reason);
    }
    return { kind: "tensor", start, shape: [this.length], hasNulls: this.nulls > 0 };
  }
}
