/** One pass over a JSON or JSON Lines file. Numbers go to the store, and only the structure around them is kept. */

import { checkLimit, LIMITS } from "../../support/limits.js";
import { quoted } from "../../support/text.js";
import { INDEX_KEY, Indexed } from "./indexed.js";
import { List } from "./list.js";
import { type Node, skipped } from "./nodes.js";
import type { NumberStore } from "./number-store.js";
import {
  DESCRIBING_KEYS,
  declaredShape,
  ENCODED_KEYS,
  type Fields,
  finishObject,
  isDataKey,
  SHAPE_LIKE_KEY,
} from "./record.js";
import { CLOSE_LIST, CLOSE_OBJECT, COMMA, END, OPEN_LIST, OPEN_OBJECT, QUOTE, type Scanner } from "./scanner.js";

/** A list of shapes has no more numbers than this. */
const MOST_SHAPE_NUMBERS = 1024;

function opensContainer(byte: number): boolean {
  return byte === OPEN_LIST || byte === OPEN_OBJECT;
}

export class Parser {
  /** The members of every object so far. Each costs memory until the end. */
  private members = 0;

  constructor(
    private readonly scanner: Scanner,
    private readonly store: NumberStore,
    private readonly label: string,
  ) {}

  private container(depth: number): Node | undefined {
    checkLimit(this.label, LIMITS.nesting, depth + 1);
    if (this.scanner.accept(OPEN_LIST)) return this.list(depth + 1);
    this.scanner.accept(OPEN_OBJECT);
    return this.object(depth + 1);
  }

  /** A string, a number, a boolean or null. Text that spells a number is that number. */
  private scalar(): { value: number | string | boolean | null; text?: string } {
    if (this.scanner.peek() !== QUOTE) return { value: this.scanner.literal() };
    const text = this.scanner.string() ?? "a long text";
    return { value: this.scanner.number(text) ?? text, text };
  }

  private item(list: List, depth: number): void {
    const { scanner, store } = this;
    if (opensContainer(scanner.peek())) {
      list.addContainer(this.container(depth));
      return;
    }
    const { position } = scanner;
    const { value, text } = this.scalar();
    if (value === null || typeof value === "number") {
      list.addNumbers(store.length, 1, value === null ? "null" : text === undefined ? "bare" : "quoted");
      store.push(value ?? NaN);
      return;
    }
    const fault = (): string =>
      `has ${typeof value === "string" ? quoted(value) : value} among its numbers, at ${scanner.place(position)}.`;
    list.addStray(typeof value === "string" ? "string" : "bool", fault);
  }

  private list(depth: number): Node | undefined {
    const { scanner, store } = this;
    const list = new List(this.label);
    for (;;) {
      if (!opensContainer(scanner.peek())) list.addNumbers(store.length, scanner.numberRun(store), "bare");
      if (scanner.accept(CLOSE_LIST)) break;
      this.item(list, depth);
      if (!scanner.accept(COMMA) && scanner.peek() !== CLOSE_LIST) scanner.fail('"," or "]"');
    }
    return this.kept(list.finish());
  }

  private kept(node: Node | undefined): Node | undefined {
    if (node?.kind !== "group") return node;
    this.members += node.children.filter(([, child]) => child.kind !== "group").length;
    checkLimit(this.label, LIMITS.tensors, this.members);
    return node;
  }

  private containerField(key: string, fields: Fields, depth: number): void {
    const start = this.store.length;
    const isList = this.scanner.peek() === OPEN_LIST;
    const node = this.container(depth);
    const count = this.store.length - start;
    const mayBeShape = isList && SHAPE_LIKE_KEY.test(key) && count <= MOST_SHAPE_NUMBERS;
    const sizes = mayBeShape ? [...this.store.read(start, count)] : undefined;
    if (sizes?.every((size) => Number.isInteger(size) || Number.isNaN(size))) fields.shapes.set(key, sizes);
    else if (node) checkLimit(this.label, LIMITS.tensors, fields.children.push([key, node]));
  }

  private object(depth: number): Node | undefined {
    const { scanner, store } = this;
    const fields: Fields = { children: [], shapes: new Map(), texts: new Map() };
    let indexed: Indexed | undefined;
    let loneValue: number | undefined;
    while (!scanner.accept(CLOSE_OBJECT)) {
      const key = scanner.key();
      const encoded = ENCODED_KEYS.get(key);
      if (encoded) {
        this.item(new List(this.label), depth);
        checkLimit(this.label, LIMITS.tensors, fields.children.push([key, skipped(encoded)]));
      } else if (opensContainer(scanner.peek())) this.containerField(key, fields, depth);
      else {
        const { value, text } = this.scalar();
        if ((value === null || typeof value === "number") && INDEX_KEY.test(key)) {
          indexed ??= new Indexed(store, this.label);
          indexed.add(Number(key), value);
        } else if (typeof value === "number" && isDataKey(key)) loneValue = value;
        else if (text !== undefined && DESCRIBING_KEYS.has(key)) fields.texts.set(key, text);
      }
      if (!scanner.accept(COMMA) && scanner.peek() !== CLOSE_OBJECT) scanner.fail('"," or "}"');
    }
    if (indexed) fields.children.push(["", indexed.finish()]);
    if (declaredShape(fields) && loneValue !== undefined) {
      fields.children.push(["data", { kind: "tensor", start: store.length, shape: [], hasNulls: false }]);
      store.push(loneValue);
    } else if (declaredShape(fields) && fields.texts.has("data")) fields.children.push(["data", skipped("string")]);
    return this.kept(finishObject(fields, this.label));
  }

  /** Several values in a row are JSON Lines: a list of them. `lines` says that even one is. */
  document(lines: boolean): Node | undefined {
    const { scanner } = this;
    const list = new List(this.label);
    if (opensContainer(scanner.peek())) {
      const first = this.container(0);
      if (!scanner.nextLine() && !lines) return first;
      list.addContainer(first);
    } else {
      // A lone number is metadata, but a column of them is a list.
      this.item(list, 0);
      if (!scanner.nextLine() && !lines) return undefined;
    }
    for (let more = scanner.peek() !== END; more; more = scanner.nextLine()) this.item(list, 0);
    return this.kept(list.finish());
  }
}
