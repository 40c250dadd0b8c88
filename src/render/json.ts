/** Strict JSON with one list item to a line, so that a report streams, and `grep` and `diff` work on it. */
import { printable } from "../support/text.js";

function isList(value: unknown): value is object[] {
  return Array.isArray(value) && value.length > 0 && typeof value[0] === "object";
}

/** `JSON.stringify` leaves in some characters that a terminal acts on. */
function oneLine(value: unknown): string {
  const text = JSON.stringify(value);
  if (!/[^ -~]/.test(text)) return text;
  return text.replace(/[^ -~]/gu, (character) =>
    printable(character) === character ? character : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

function* piecesOf(value: unknown, indent: string): Generator<string> {
  const inner = `${indent}  `;
  if (isList(value)) {
    for (let index = 0; index < value.length; index++)
      yield `${index === 0 ? "[" : ","}\n${inner}${oneLine(value[index])}`;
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
