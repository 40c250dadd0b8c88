/** The fast lane of the JSON reader: a run of plain numbers between commas. */

import { fromDigits } from "./decimal.js";

export interface Run {
  /** In the bytes: the start of an array's item, or its closing bracket. */
  position: number;
  /** How many numbers are in the output. */
  filled: number;
}

/** The zeros that must follow the bytes. They stop every loop here, even one that reads four at a time. */
export const PADDING_BYTES = 4;

/**
 * The value of four ASCII digits in a little-endian word, or -1 if any byte is no digit.
 * With "0" taken from each byte, a digit is below 16 both as it is and with 6 added.
 * Neighbours then combine: into two numbers below 100, and those into one.
 */
function fourDigits(word: number): number {
  const digits = word ^ 0x30303030;
  if (((digits | (digits + 0x06060606)) & 0xf0f0f0f0) !== 0) return -1;
  const pairs = (Math.imul(digits, 10) + (digits >> 8)) & 0x00ff00ff;
  return (pairs & 0xff) * 100 + (pairs >> 16);
}

function isSpace(byte: number): boolean {
  return byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09;
}

/** Moves numbers from `bytes` to `numbers` until it meets anything but `number,` or `number]`, or runs out of room. */
export function readNumberRun(bytes: Buffer, words: DataView, numbers: Float64Array, run: Run): void {
  // In here, and not at the top of the file, the compiler can treat them as constants.
  const COMMA = 0x2c;
  const MINUS = 0x2d;
  const PLUS = 0x2b;
  const POINT = 0x2e;
  const ZERO = 0x30;
  const LOWER_E = 0x65;
  const CLOSE = 0x5d;
  let { position, filled } = run;
  while (filled < numbers.length) {
    let at = position;
    let byte = bytes[at];
    while (isSpace(byte)) byte = bytes[++at];
    const start = at;
    // A sign cannot be predicted, so nothing branches on it.
    const negative = +(byte === MINUS);
    at += negative;
    let head = 0;
    let tail = 0;
    let tailDigits = 0;
    let exponent = 0;
    for (byte = bytes[at]; (byte - ZERO) >>> 0 < 10 && head < 1e14; byte = bytes[++at])
      head = head * 10 + (byte - ZERO);
    if (at === start + negative) break;
    if (byte === POINT) {
      const fractionStart = ++at;
      let four = fourDigits(words.getInt32(at, true));
      for (; four >= 0 && head < 1e11; four = fourDigits(words.getInt32(at, true))) {
        head = head * 1e4 + four;
        at += 4;
      }
      const tailStart = at;
      if (four >= 0) {
        tail = four;
        at += 4;
      }
      for (byte = bytes[at]; (byte - ZERO) >>> 0 < 10; byte = bytes[++at]) tail = tail * 10 + (byte - ZERO);
      tailDigits = at - tailStart;
      exponent = fractionStart - at;
    }
    if ((byte | 0x20) === LOWER_E) {
      const sign = bytes[++at];
      if (sign === MINUS || sign === PLUS) at++;
      const powerStart = at;
      let power = 0;
      for (byte = bytes[at]; (byte - ZERO) >>> 0 < 10 && power < 1000; byte = bytes[++at])
        power = power * 10 + (byte - ZERO);
      if (at === powerStart) break;
      exponent = sign === MINUS ? exponent - power : exponent + power;
    }
    const end = at;
    while (isSpace(byte)) byte = bytes[++at];
    if (byte !== COMMA && byte !== CLOSE) break;
    let value = fromDigits(head, tail, tailDigits, exponent) * (1 - 2 * negative);
    if (Number.isNaN(value)) value = Number(bytes.toString("latin1", start, end));
    if (!Number.isFinite(value)) break;
    numbers[filled++] = value;
    position = byte === COMMA ? at + 1 : at;
  }
  run.position = position;
  run.filled = filled;
}
