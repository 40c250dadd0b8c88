/** JSON that people may have edited: with comments and trailing commas, and with errors that give a place. */

import { type ParseError, parse, printParseErrorCode, visit } from "jsonc-parser";
import { InputError } from "../support/errors.js";
import { LIMITS, overLimit } from "../support/limits.js";
import { quoted } from "../support/text.js";
import { cutShort } from "./source.js";
import { ENCODING_HINT } from "./text.js";

const OPTIONS = { allowTrailingComma: true };

/** "line 3, column 14" */
function placeOf(text: string, offset: number): string {
  const lines = text.slice(0, offset).split(/\r\n?|\n/);
  return `line ${lines.length}, column ${lines[lines.length - 1].length + 1}`;
}

function syntaxError(text: string, label: string, { error, offset, length }: ParseError): InputError {
  const place = placeOf(text, offset);
  if (offset + length >= text.trimEnd().length && !/[\]}]/.test(text[offset] ?? "") && offset > 0)
    return cutShort(label, ` at ${place}`);
  const fault = printParseErrorCode(error)
    .replace(/\B[A-Z]/g, " $&")
    .toLowerCase();
  const found = text.slice(offset, offset + length);
  const hint = /^['\u2018\u2019\u201c\u201d]/.test(found) ? "\nJSON needs plain double quotes." : "";
  return new InputError(`${label} is not valid JSON at ${place}: ${fault}, at ${quoted(found)}.${hint}`);
}

function parseLeniently(text: string, label: string): unknown {
  if (text.trim() === "") throw new InputError(`${label} is empty.`);
  if (text.slice(0, 2).includes("\0"))
    throw new InputError(`${label} is not valid JSON: it has a zero byte at its start.\n${ENCODING_HINT}`);
  const errors: ParseError[] = [];
  let value: unknown;
  try {
    value = parse(text, errors, OPTIONS);
  } catch (error) {
    // The parser recurses, so endless nesting ends as a full stack.
    throw error instanceof RangeError ? overLimit(label, LIMITS.nesting) : error;
  }
  // A tab that was typed inside a string is what it looks like.
  const fault = errors.find(({ error }) => printParseErrorCode(error) !== "InvalidCharacter");
  if (fault) throw syntaxError(text, label, fault);
  return value;
}

/** JSON from Python, which writes NaN and Infinity bare. They are read as null. */
export function parsePythonJson(text: string, label: string): unknown {
  const plain = text.replace(/(-?Infinity|NaN)(?=\s*[,\]}])/g, "null");
  try {
    return JSON.parse(plain);
  } catch {
    return parseLeniently(plain, label);
  }
}

/** A repeated key is refused, since the later would win in silence. */
export function parseDocument(text: string, label: string): unknown {
  const document = parseLeniently(text, label);
  const open: Set<string>[] = [];
  const onObjectProperty = (key: string, offset: number): void => {
    const keys = open[open.length - 1];
    if (keys.has(key)) throw new InputError(`${label} has the key ${quoted(key)} twice, at ${placeOf(text, offset)}.`);
    keys.add(key);
  };
  visit(
    text,
    { onObjectBegin: () => void open.push(new Set()), onObjectEnd: () => open.pop(), onObjectProperty },
    OPTIONS,
  );
  return document;
}
