/** The fast lane of the JSON reader: a run of plain numbers between commas, several times faster than `Number`. */

/** Within this range of powers of ten, nothing below overflows or underflows. */
const REACH = 280;
const SPLITTER = 2 ** 27 + 1;
/** The two-word product is right to about 2^-103 of itself. */
const DOUBT = 2 ** -98;

/** 10^e as the sum of two doubles, at index e + REACH. Filled as needed. */
const HIGH = new Float64Array(2 * REACH + 1);
const LOW = new Float64Array(2 * REACH + 1);
/** The powers of ten that float64 holds exactly. */
const EXACT = Float64Array.from({ length: 23 }, (_, exponent) => Number(`1e${exponent}`));

function fillPower(exponent: number): void {
  const power = 10n ** BigInt(Math.abs(exponent));
  const length = power.toString(2).length;
  // As an integer of some 160 bits, times 2^-shift.
  const shift = exponent < 0 ? 160 + length : 160 - length;
  const scaled = exponent < 0 ? (1n << BigInt(shift)) / power : power << BigInt(shift);
  const high = Number(scaled);
  const unscaled = (value: number): number => value * 2 ** -160 * 2 ** (160 - shift);
  HIGH[exponent + REACH] = unscaled(high);
  LOW[exponent + REACH] = unscaled(Number(scaled - BigInt(high)));
}

/** What rounding lost from `a * b` (Dekker): each factor is split into halves whose products are exact. */
function productError(a: number, b: number, product: number): number {
  const aHigh = a * SPLITTER - (a * SPLITTER - a);
  const bHigh = b * SPLITTER - (b * SPLITTER - b);
  return aHigh * bHigh - product + aHigh * (b - bHigh) + (a - aHigh) * bHigh + (a - aHigh) * (b - bHigh);
}

/**
 * The float64 nearest to (head × 10^tailDigits + tail) × 10^exponent, where head and tail have at most 15 digits.
 * NaN when it is too near a tie, or too large or small, to be sure: the caller then asks `Number`.
 */
function fromDigits(head: number, tail: number, tailDigits: number, exponent: number): number {
  if (exponent < -REACH + 30 || exponent > REACH - 30 || tailDigits > 15) return NaN;
  const shifted = head * EXACT[tailDigits];
  const digits = shifted + tail;
  const digitsRest = productError(head, EXACT[tailDigits], shifted) + (tail - (digits - shifted));
  if (HIGH[exponent + REACH] === 0) fillPower(exponent);
  const power = HIGH[exponent + REACH];
  const high = digits * power;
  const low = productError(digits, power, high) + (digits * LOW[exponent + REACH] + digitsRest * power);
  const result = high + (low + high * DOUBT);
  return result === high + (low - high * DOUBT) ? result : NaN;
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

interface Run {
  /** In the bytes: the start of an array's item, or its closing bracket. */
  position: number;
  /** How many numbers are in the output. */
  filled: number;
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
