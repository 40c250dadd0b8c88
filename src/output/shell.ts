/** A command as it is pasted into a POSIX shell. Whatever its words hold, they stay words. */

import { printable } from "../support/text.js";
import { INDENT } from "./terminal/layout.js";
import { widthOf } from "./terminal/width.js";

const CONTINUATION = " \\";

function escaped(character: string): string {
  if (printable(character) === character) return character.replace(/['\\]/, "\\$&");
  return [...Buffer.from(character)].map((byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("");
}

function shellWord(word: string): string {
  if (/^[\w@%+=:,./-]+$/.test(word)) return word;
  return printable(word) === word ? `'${word.replaceAll("'", "'\\''")}'` : `$'${[...word].map(escaped).join("")}'`;
}

export function shellLine(words: readonly string[]): string {
  return words.map(shellWord).join(" ");
}

/** It breaks only between words, so one that is longer than a line stays whole. */
export function shellLines(words: readonly string[], width: number): string[] {
  const [first, ...rest] = words.map(shellWord);
  const lines = [INDENT.repeat(2) + first];
  for (const word of rest) {
    const line = lines.pop();
    if (widthOf(`${line} ${word}${CONTINUATION}`) <= width) lines.push(`${line} ${word}`);
    else lines.push(line + CONTINUATION, INDENT.repeat(3) + word);
  }
  return lines;
}
