/** The tensors in a JSON or JSON Lines file, in one pass. Numbers go to a store, and only the structure is kept. */

import { readUpTo, type Source, slice } from "../../bytes/source.js";
import { asUtf8 } from "../../bytes/text.js";
import { InputError } from "../../support/errors.js";
import { checkLimit, LIMITS } from "../../support/limits.js";
import { quoted } from "../../support/text.js";
import { FLOAT64 } from "../../tensor/dtypes.js";
import { product } from "../../tensor/shape.js";
import { dotted, type Entry, type ReadContext } from "../reader.js";
import { List } from "./list.js";
import { type Node, NumberStore } from "./nodes.js";
import { ENCODED_KEYS, Fields, type Scalar } from "./object.js";
import { CLOSE_LIST, CLOSE_OBJECT, END, OPEN_LIST, OPEN_OBJECT, QUOTE, Scanner } from "./scanner.js";

/** How long a text must be to pass for base64 by its looks alone. */
const BASE64_SAMPLE = 128;
const NULL_AS_NAN = "null among numbers is read as NaN. JSON writers put it for NaN and for Inf alike.";

/** A digest in hex and a gene's letters are in the same alphabet, but do not mix its cases. Zeros are all A. */
function looksLikeBase64(sample: string): boolean {
  const data = sample.replace(/^data:application\\?\/octet-stream;base64,/, "");
  return (
    /^[A-Za-z0-9+/\\]+$/.test(data) &&
    (/^A+$/.test(data) || (/[A-Z]/.test(data) && /[a-z0-9+/]/.test(data) && /[G-Zg-z]/.test(data)))
  );
}

/** `isLines` says that the file is a list of its values even if it has only one. Several always are. */
function parse(scanner: Scanner, store: NumberStore, isLines: boolean): Node | undefined {
  const { source } = scanner;
  const { label } = source;
  /** The entries of every group so far. Each costs memory until the end. */
  let members = 0;

  function atContainer(): boolean {
    const byte = scanner.peek();
    return byte === OPEN_LIST || byte === OPEN_OBJECT;
  }

  function kept(node: Node | undefined): Node | undefined {
    if (node?.kind === "group") members += node.children.filter(([, child]) => child.kind !== "group").length;
    checkLimit(label, LIMITS.tensors, members);
    return node;
  }

  function scalar(): Scalar {
    if (scanner.peek() !== QUOTE) return { value: scanner.literal(), bytes: 0, isBase64: false };
    const start = scanner.position;
    const text = scanner.string() ?? "a long text";
    const bytes = scanner.position - start;
    const isLong = bytes > BASE64_SAMPLE + 1;
    const isBase64 = isLong && looksLikeBase64(readUpTo(source, start + 1, BASE64_SAMPLE).toString("latin1"));
    return { value: scanner.number(text) ?? text, text, bytes, isBase64 };
  }

  function item(list: List, depth: number): void {
    if (atContainer()) {
      list.addContainer(container(depth));
      return;
    }
    const { position } = scanner;
    const { value, text, bytes, isBase64 } = scalar();
    if (value === null || typeof value === "number") {
      const spelling = text === undefined ? "bare" : "quoted";
      list.addNumbers(store.length, 1, value === null ? "null" : spelling);
      store.push(value ?? NaN);
      return;
    }
    const fault = (): string =>
      `has ${typeof value === "string" ? quoted(value) : value} among its numbers, at ${scanner.place(position)}.`;
    list.addStray(typeof value === "string" ? "string" : "bool", fault, isBase64 ? bytes : 0);
  }

  function array(depth: number): Node | undefined {
    const list = new List(label);
    for (;;) {
      if (!atContainer()) list.addNumbers(store.length, scanner.numberRun(store), "bare");
      if (scanner.accept(CLOSE_LIST)) return list.finish();
      item(list, depth);
      scanner.endItem(CLOSE_LIST);
    }
  }

  function object(depth: number): Node | undefined {
    const fields = new Fields(store, label);
    while (!scanner.accept(CLOSE_OBJECT)) {
      const key = scanner.key();
      const isList = scanner.peek() === OPEN_LIST;
      const { position } = scanner;
      const start = store.length;
      if (ENCODED_KEYS.has(key)) {
        // It is parsed only to be stepped over.
        item(new List(label), depth);
        fields.addEncoded(key, scanner.position - position);
      } else if (atContainer()) fields.addContainer(key, container(depth), isList, start);
      else fields.addScalar(key, scalar());
      scanner.endItem(CLOSE_OBJECT);
    }
    return fields.finish();
  }

  function container(depth: number): Node | undefined {
    checkLimit(label, LIMITS.nesting, depth + 1);
    return kept(scanner.take() === OPEN_LIST ? array(depth + 1) : object(depth + 1));
  }

  const lines = new List(label);
  const isContainer = atContainer();
  const first = isContainer ? container(0) : undefined;
  if (isContainer) lines.addContainer(first);
  else item(lines, 0);
  // A lone number is metadata, but a column of them is a list.
  if (!scanner.nextLine() && !isLines) return first;
  for (let more = scanner.peek() !== END; more; more = scanner.nextLine()) item(lines, 0);
  return kept(lines.finish());
}

function* entriesOf(node: Node, name: string, numbers: Source, context: ReadContext): Generator<Entry> {
  if (node.kind === "group") {
    for (const [key, child] of node.children) yield* entriesOf(child, key ? dotted(name, key) : name, numbers, context);
  } else if (node.kind === "skipped") yield { name, skip: node.skip };
  else if (!context.wants(name)) yield { name };
  else if (node.kind === "faulty") {
    const fault = `${numbers.label} ${node.fault()}`;
    if (name === "") throw new InputError(fault);
    throw new InputError(`${quoted(name)} in ${fault}\nIf it is no tensor, leave it out with --exclude.`);
  } else {
    const { start, shape, hasNulls } = node;
    if (hasNulls) context.warn("null-as-nan", NULL_AS_NAN);
    const source = slice(numbers, start * FLOAT64.bytes, product(shape) * FLOAT64.bytes);
    yield { name, values: { dtype: FLOAT64, shape, source } };
  }
}

export async function* read(source: Source, context: ReadContext): AsyncGenerator<Entry> {
  const { label } = source;
  const scanner = new Scanner(context.held.adopt(await asUtf8(source, context)), context);
  const store = new NumberStore(context.held.scratch(label));
  const root = parse(scanner, store, /\.(jsonl|ndjson)(\.gz)?$/i.test(label));
  if (scanner.tooLarge)
    context.warn("number-too-large", `${quoted(scanner.tooLarge)} is too large for float64, and is read as Inf.`);
  if (root) yield* entriesOf(root, root.name ?? "", store.source(), context);
}
