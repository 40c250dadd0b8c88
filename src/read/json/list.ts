/** Decides what a JSON array is: one tensor, several, or none. */

import { checkLimit, LIMITS } from "../../support/limits.js";
import { product, sameShape } from "../../tensor/shape.js";
import { type Node, skipped, unreadNode } from "./nodes.js";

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
  addStray(kind: "string" | "bool", fault: () => string): void {
    this.firstStray ??= { kind, fault };
    this.strays++;
    this.length++;
  }

  /** Says that the last stray was this much base64. */
  addBase64(bytes: number): void {
    this.base64Bytes += bytes;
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
