/** One pass over a JSON or JSON Lines file. Numbers go to the store, and only the structure around them is kept. */

import { isSettingKey, isShapeKey, isVocabularyKey, mayHoldBase64Tensor } from "../../model/settings.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { quoted } from "../../support/text.js";
import { BASE64_SAMPLE, isEncodedKey, looksLikeBase64, nodeOfEncoded } from "./encoded.js";
import { INDEX_KEY, Indexed } from "./indexed.js";
import { List } from "./list.js";
import { type Node, skipped } from "./nodes.js";
import type { NumberStore } from "./number-store.js";
import { DESCRIBING_KEYS, declaredShape, type Fields, finishObject, isDataKey } from "./record.js";
import { CLOSE_LIST, CLOSE_OBJECT, END, OPEN_LIST, OPEN_OBJECT, QUOTE, type Scanner } from "./scanner.js";

/** A list of shapes or settings has no more numbers than this. */
const MOST_SHAPE_NUMBERS = 1024;

function opensContainer(byte: number): boolean {
  return byte === OPEN_LIST || byte === OPEN_OBJECT;
}

export class Parser {
  /** The entries of every object so far. Each costs memory until the end. */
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
      const spelling = text === undefined ? "bare" : "quoted";
      list.addNumbers(store.length, 1, value === null ? "null" : spelling);
      store.push(value ?? NaN);
      return;
    }
    const fault = (): string =>
      `has ${typeof value === "string" ? quoted(value) : value} among its numbers, at ${scanner.place(position)}.`;
    list.addStray(typeof value === "string" ? "string" : "bool", fault);
    if (text !== undefined && this.isBase64(position)) list.addBase64(scanner.position - position);
  }

  /** Whether the string that has just been read, from `start`, is a long run of base64. */
  private isBase64(start: number): boolean {
    const { scanner } = this;
    return scanner.position - start > BASE64_SAMPLE + 1 && looksLikeBase64(scanner.textAt(start + 1, BASE64_SAMPLE));
  }

  private list(depth: number): Node | undefined {
    const { scanner, store } = this;
    const list = new List(this.label);
    for (;;) {
      if (!opensContainer(scanner.peek())) list.addNumbers(store.length, scanner.numberRun(store), "bare");
      if (scanner.accept(CLOSE_LIST)) break;
      this.item(list, depth);
      scanner.endItem(CLOSE_LIST);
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
    const isShape = isShapeKey(key);
    const mayDescribe = isList && (isShape || isSettingKey(key)) && count <= MOST_SHAPE_NUMBERS;
    const numbers = mayDescribe ? [...this.store.read(start, count)] : undefined;
    const describes = numbers?.every((number) => Number.isInteger(number) || Number.isNaN(number));
    if (numbers && describes && isShape) fields.shapes.set(key, numbers);
    else if (node) {
      const isVocabulary = isVocabularyKey(key) && node.kind === "group";
      const child = describes || isVocabulary ? skipped("setting", "bookkeeping") : node;
      checkLimit(this.label, LIMITS.tensors, fields.children.push([key, child]));
    }
  }

  /** Notes the value that has just been read, from `start`. */
  private addEncoded(key: string, fields: Fields, start: number): void {
    checkLimit(this.label, LIMITS.tensors, fields.encoded.push({ key, bytes: this.scanner.position - start }));
  }

  private scalarField(key: string, fields: Fields): void {
    const { position } = this.scanner;
    const { value, text } = this.scalar();
    if ((value === null || typeof value === "number") && INDEX_KEY.test(key)) {
      fields.indexed ??= new Indexed(this.store, this.label);
      fields.indexed.add(Number(key), value);
    } else if (typeof value === "number" && isDataKey(key)) fields.loneValue = value;
    else if (text === undefined) {
      if (DESCRIBING_KEYS.has(key) && key !== "name") fields.texts.set(key, String(value));
    } else if (DESCRIBING_KEYS.has(key)) fields.texts.set(key, text);
    else if (this.isBase64(position)) {
      if (mayHoldBase64Tensor(key)) this.addEncoded(key, fields, position);
    } else if (isDataKey(key)) fields.shortData = { key, bytes: this.scanner.position - position };
  }

  private field(key: string, fields: Fields, depth: number): void {
    const isContainer = opensContainer(this.scanner.peek());
    if (isEncodedKey(key)) {
      const { position } = this.scanner;
      // It is parsed only to be stepped over.
      this.item(new List(this.label), depth);
      this.addEncoded(key, fields, position);
    } else if (isContainer) this.containerField(key, fields, depth);
    else this.scalarField(key, fields);
  }

  private object(depth: number): Node | undefined {
    const { scanner, store } = this;
    const fields: Fields = { children: [], shapes: new Map(), texts: new Map(), encoded: [] };
    while (!scanner.accept(CLOSE_OBJECT)) {
      this.field(scanner.key(), fields, depth);
      scanner.endItem(CLOSE_OBJECT);
    }
    const { children, encoded, indexed, loneValue, shortData } = fields;
    if (indexed) children.push(["", indexed.finish()]);
    if (declaredShape(fields) && loneValue !== undefined) {
      children.push(["data", { kind: "tensor", start: store.length, shape: [], hasNulls: false }]);
      store.push(loneValue);
    } else if (shortData && (declaredShape(fields) || fields.texts.has("dtype"))) encoded.push(shortData);
    for (const value of encoded) children.push([value.key, nodeOfEncoded(value, fields)]);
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
