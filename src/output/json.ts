/** Strict JSON with one list item to a line, so that a report streams, and `grep` and `diff` work on it. */
import { printable } from "../support/text.js";

const LINES_AT_ONCE = 64;

function isList(value: unknown): value is object[] {
  return Array.isArray(value) && value.length > 0 && typeof value[0] === "object";
}

/** `JSON.stringify` leaves in some characters that a terminal acts on. */
function inert(json: string): string {
  if (Buffer.byteLength(json) === json.length && !json.includes("\x7f")) return json;
  return json.replace(/[^\n -~]/gu, (character) =>
    printable(character) === character ? character : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

function oneLine(value: unknown): string {
  return inert(JSON.stringify(value));
}

function* piecesOf(value: unknown, indent: string): Generator<string> {
  const inner = `${indent}  `;
  if (isList(value)) {
    for (let index = 0; index < value.length; index += LINES_AT_ONCE) {
      const lines = value.slice(index, index + LINES_AT_ONCE).map((item) => JSON.stringify(item));
      yield `${index === 0 ? "[" : ","}\n${inner}${inert(lines.join(`,\n${inner}`))}`;
    }
    yield `\n${indent}]`;
  } else if (typeof value === "object" && value !== null && (indent === "" || Object.values(value).some(isList))) {
    let opener = "{";
    for (const [key, item] of Object.entries(value)) {
      if (item === undefined) continue;
      yield `${opener}\n${inner}${oneLine(key)}: `;
      yield* piecesOf(item, inner);
      opener = ",";
    }
    yield `\n${indent}}`;
  } else yield oneLine(value);
}

export function* renderJson(data: object): Generator<string> {
  yield* piecesOf(data, "");
  yield "\n";
}
