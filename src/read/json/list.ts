/** Decides what a JSON array is, or an object that stands for one: one tensor, several, or none. */

import { checkLimit, LIMITS } from "../../support/limits.js";
import { FLOAT64 } from "../../tensor/dtypes.js";
import { product, sameShape } from "../../tensor/shape.js";
import { type Node, type NumberStore, skipped, unreadNode } from "./nodes.js";

/** Neighbouring items of one shape. A million rows are one run, so memory does not grow with a tensor. */
interface Run {
  index: number;
  length: number;
  /** Where its numbers start in the store. */
  start: number;
  itemShape: number[];
  /** How many of its items are null, or hold one. */
  nulls: number;
}

const SCALAR: number[] = [];

export class List {
  private length = 0;
  private readonly runs: Run[] = [];
  private readonly others: [index: number, node: Node][] = [];
  private hasContainers = false;
  private bareNumbers = 0;
  private quotedNumbers = 0;
  private strays = 0;
  private base64Bytes = 0;
  private firstStray?: { kind: string; fault: () => string };

  constructor(private readonly label: string) {}

  private extend(start: number, length: number, itemShape: number[], nulls: number): void {
    const last = this.runs.at(-1);
    const adjoins = last && last.index + last.length === this.length && sameShape(last.itemShape, itemShape);
    if (adjoins && last.start + last.length * product(itemShape) === start) {
      last.length += length;
      last.nulls += nulls;
    } else {
      checkLimit(this.label, LIMITS.tensors, this.runs.push({ index: this.length, length, start, itemShape, nulls }));
    }
    this.length += length;
  }

  addNumbers(start: number, count: number, spelling: "bare" | "quoted" | "null"): void {
    if (spelling === "bare") this.bareNumbers += count;
    if (spelling === "quoted") this.quotedNumbers += count;
    if (count > 0) this.extend(start, count, SCALAR, spelling === "null" ? count : 0);
  }

  /** An item that is neither a number nor a container. */
  addStray(kind: "string" | "bool", fault: () => string, base64Bytes: number): void {
    this.base64Bytes += base64Bytes;
    this.firstStray ??= { kind, fault };
    this.strays++;
    this.length++;
  }

  addContainer(node: Node | undefined): void {
    this.hasContainers = true;
    if (node?.kind === "tensor" && !node.record) {
      this.extend(node.start, 1, node.shape, Number(node.hasNulls));
      return;
    }
    if (node) checkLimit(this.label, LIMITS.tensors, this.others.push([this.length, node]));
    this.length++;
  }

  private oneForEachItem(): Node | undefined {
    const items = this.others;
    for (const { index, length, start, itemShape: shape, nulls } of this.runs) {
      checkLimit(this.label, LIMITS.tensors, items.length + length);
      const allNull = shape === SCALAR && nulls === length;
      for (let item = 0; item < length; item++) {
        const node: Node = { kind: "tensor", start: start + item * product(shape), shape, hasNulls: nulls > 0 };
        items.push([index + item, allNull ? skipped("null") : node]);
      }
    }
    if (items.length === 0) return undefined;
    items.sort(([left], [right]) => left - right);
    return { kind: "group", children: items.map(([index, node]) => [node.name ?? String(index), node]) };
  }

  finish(): Node | undefined {
    const [run] = this.runs;
    if (run?.length === this.length) {
      const shape = [run.length, ...run.itemShape];
      checkLimit(this.label, LIMITS.axes, shape.length);
      return { kind: "tensor", start: run.start, shape, hasNulls: run.nulls > 0 };
    }
    if (this.base64Bytes > 0)
      this.others.push([this.length, { ...unreadNode("base64 data", this.base64Bytes), name: "base64" }]);
    if (this.hasContainers || !this.firstStray || this.base64Bytes > 0) return this.oneForEachItem();
    // A vocabulary has a few words that happen to be numbers.
    const meantAsNumbers = this.bareNumbers > 0 || this.quotedNumbers >= this.strays;
    return meantAsNumbers ? { kind: "faulty", fault: this.firstStray.fault } : skipped(this.firstStray.kind);
  }
}

/** The numbers under the keys "0", "1", ... of an object, which is how JavaScript writes a typed array. */
export class Indexed {
  private readonly start: number;
  private length = 0;
  private hasNulls = false;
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
    this.hasNulls ||= value === null;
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
    for (const [index, value] of numbers.slice(inOrder).entries()) numbers[lateKeys[index]] = value;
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
    return { kind: "tensor", start, shape: [this.length], hasNulls: this.hasNulls };
  }
}
