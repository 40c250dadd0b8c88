/** Small JSON files that people edit, such as a config: with comments, trailing commas, and errors that give a place. */
import { InputError } from "../../errors.js";
import { quoted } from "../../text.js";
import { checkLimit, LIMITS } from "../limits.js";
import { memorySource, type Source } from "../source.js";
import { decodeText } from "./encoding.js";
import { CLOSE_LIST, CLOSE_OBJECT, COMMA, END, OPEN_LIST, OPEN_OBJECT, QUOTE, Scanner } from "./scanner.js";

function parseValue(scanner: Scanner, source: Source, depth: number): unknown {
  checkLimit(source.label, LIMITS.nesting, depth);
  if (scanner.peek() === QUOTE) return scanner.string() ?? scanner.fail("a shorter string before this");
  const isList = scanner.accept(OPEN_LIST);
  if (!isList && !scanner.accept(OPEN_OBJECT)) return scanner.literal();
  const close = isList ? CLOSE_LIST : CLOSE_OBJECT;
  const entries = new Map<string | number, unknown>();
  while (!scanner.accept(close)) {
    const key = isList ? entries.size : scanner.key();
    if (entries.has(key)) {
      throw new InputError(
        `${source.label} has the key ${quoted(String(key))} twice, at ${scanner.place(scanner.position)}.`,
      );
    }
    entries.set(key, parseValue(scanner, source, depth + 1));
    if (!scanner.accept(COMMA) && scanner.peek() !== close) scanner.fail(`"," or "${String.fromCharCode(close)}"`);
  }
  return isList ? [...entries.values()] : Object.fromEntries(entries);
}

export function parseDocument(bytes: Buffer, label: string): unknown {
  const text = decodeText(bytes);
  if (text.trim() === "") throw new InputError(`${label} is empty.`);
  const source = memorySource(label, Buffer.from(text));
  const scanner = new Scanner(source, () => {});
  const value = parseValue(scanner, source, 0);
  return scanner.peek() === END ? value : scanner.fail("the end of the file");
}
