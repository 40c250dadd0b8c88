/** The codes of a quantised weight: what each stands for, and the loops that scale a run of them. */

import { decode } from "../../numerics/codes.js";
import type { Format } from "../../numerics/formats.js";
import { stepAt } from "../../numerics/rounder.js";

/** Codes follow one another from the low bits of each byte. */
export interface Element {
  bits: number;
  /** `offset` is an integer plus 2^(bits-1), and `signed` is two's complement. */
  meaning: Format | "offset" | "signed";
  /** No code crosses a 32-bit word, so the top bits of each may be spare. */
  wholeWords?: boolean;
  /** The width of an integer that is given a whole byte. */
  usedBits?: number;
}

/** Where the code at `index` starts in its row. */
export function bitOffset({ bits, wholeWords }: Element, index: number): number {
  if (!wholeWords) return index * bits;
  const perWord = Math.floor(32 / bits);
  return 32 * Math.floor(index / perWord) + (index % perWord) * bits;
}

function valueOfCode(code: number, { bits, meaning }: Element): number {
  const half = 2 ** (bits - 1);
  if (meaning === "offset") return code - half;
  if (meaning === "signed") return code < half ? code : code - 2 * half;
  return decode(code, meaning);
}

function stepOfCode(code: number, { meaning }: Element): number {
  if (typeof meaning === "string") return 1;
  const magnitude = Math.abs(decode(code, meaning));
  return stepAt(Number.isFinite(magnitude) ? magnitude : meaning.max, meaning);
}

const tables = new Map<string, Float32Array>();

/** For each code, its value or the distance to the next, before scaling. */
export function codeTable(element: Element, of: "values" | "steps"): Float32Array {
  const { bits, meaning } = element;
  const key = `${of} ${bits} ${typeof meaning === "string" ? meaning : meaning.name}`;
  let table = tables.get(key);
  if (!table) {
    const entry = of === "values" ? valueOfCode : stepOfCode;
    table = Float32Array.from({ length: 2 ** bits }, (_, code) => entry(code, element));
    tables.set(key, table);
  }
  return table;
}

/** The code that starts at `bit`. The byte after its last is read too, and must be there. */
export function codeAt(bytes: Uint8Array, bit: number, bits: number): number {
  const at = bit >>> 3;
  return ((bytes[at] | (bytes[at + 1] << 8)) >>> (bit & 7)) & ((1 << bits) - 1);
}

/** Fills `into` from `to` up to `end`, from the codes that start at byte `from`. */
export function scaleBytes(
  codes: Uint8Array,
  from: number,
  table: Float32Array,
  zero: number,
  scale: number,
  into: Float32Array,
  to: number,
  end: number,
): void {
  let at = from;
  let index = to;
  for (; index + 4 <= end; index += 4, at += 4) {
    into[index] = (table[codes[at]] - zero) * scale;
    into[index + 1] = (table[codes[at + 1]] - zero) * scale;
    into[index + 2] = (table[codes[at + 2]] - zero) * scale;
    into[index + 3] = (table[codes[at + 3]] - zero) * scale;
  }
  for (; index < end; index++, at++) into[index] = (table[codes[at]] - zero) * scale;
}

/** The same for codes of 4 bits, where `from` counts half bytes. */
export function scaleNibbles(
  codes: Uint8Array,
  from: number,
  table: Float32Array,
  zero: number,
  scale: number,
  into: Float32Array,
  to: number,
  end: number,
): void {
  let at = from >>> 1;
  let index = to;
  if (from & 1) into[index++] = (table[codes[at++] >>> 4] - zero) * scale;
  for (; index + 2 <= end; index += 2, at++) {
    const pair = codes[at];
    into[index] = (table[pair & 15] - zero) * scale;
    into[index + 1] = (table[pair >>> 4] - zero) * scale;
  }
  if (index < end) into[index] = (table[codes[at] & 15] - zero) * scale;
}

/**
 * For codes of 4 bits under scales of 8, whose 4,096 products are few enough to look up. `words` holds eight codes
 * each, and `products` has a row of 16 for each scale. They move as integers, which takes no conversion.
 */
export function lookUpGroups(words: Int32Array, scales: Uint8Array, products: Int32Array, into: Int32Array): void {
  const wordsPerGroup = (words.length / scales.length) | 0;
  for (let group = 0, at = 0; group < scales.length; group++) {
    const row = scales[group] << 4;
    for (const end = at + wordsPerGroup; at < end; at++) {
      const word = words[at];
      const to = at << 3;
      into[to] = products[row | (word & 15)];
      into[to | 1] = products[row | ((word >> 4) & 15)];
      into[to | 2] = products[row | ((word >> 8) & 15)];
      into[to | 3] = products[row | ((word >> 12) & 15)];
      into[to | 4] = products[row | ((word >> 16) & 15)];
      into[to | 5] = products[row | ((word >> 20) & 15)];
      into[to | 6] = products[row | ((word >> 24) & 15)];
      into[to | 7] = products[row | (word >>> 28)];
    }
  }
}
