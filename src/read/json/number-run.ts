/** The fast lane of the JSON reader: a run of plain numbers between commas. */
import { fromDigits } from "./decimal.js";

const [COMMA, MINUS, PLUS, POINT, ZERO, LOWER_E, SPACE, CLOSE] = [0x2c, 0x2d, 0x2b, 0x2e, 0x30, 0x65, 0x20, 0x5d];
/** Digits go to the head until it has 15. */
const FULL_HEAD = 1e14;

export interface Run {
  /** In the bytes: the start of an array's item, or its closing bracket. */
  position: number;
  /** How many numbers are in the output. */
  filled: number;
}

/**
 * Moves numbers from `bytes` to `numbers` until it meets anything but `number,` or `number]`, or runs out of room.
 * `bytes` ends with a zero, which stops every loop here.
 */
export function readNumberRun(bytes: Buffer, numbers: Float64Array, run: Run): void {
  let { position, filled } = run;
  while (filled < numbers.length) {
    let at = position;
    let byte = bytes[at];
    while (byte === SPACE || byte === 0x0a || byte === 0x0d || byte === 0x09) byte = bytes[++at];
    const start = at;
    const negative = byte === MINUS;
    if (negative) byte = bytes[++at];
    let head = 0;
    let tail = 0;
    let tailDigits = 0;
    let exponent = 0;
    const digitsStart = at;
    for (; (byte - ZERO) >>> 0 < 10 && head < FULL_HEAD; byte = bytes[++at]) head = head * 10 + (byte - ZERO);
    if (at === digitsStart) break;
    if (byte === POINT) {
      const point = at;
      byte = bytes[++at];
      for (; (byte - ZERO) >>> 0 < 10 && head < FULL_HEAD; byte = bytes[++at]) head = head * 10 + (byte - ZERO);
      const tailStart = at;
      for (; (byte - ZERO) >>> 0 < 10; byte = bytes[++at]) tail = tail * 10 + (byte - ZERO);
      tailDigits = at - tailStart;
      exponent = point + 1 - at;
    }
    if ((byte | 0x20) === LOWER_E) {
      const sign = bytes[++at];
      if (sign === MINUS || sign === PLUS) at++;
      const powerStart = at;
      let power = 0;
      for (byte = bytes[at]; (byte - ZERO) >>> 0 < 10 && power < 1000; byte = bytes[++at])
        power = power * 10 + (byte - ZERO);
      if (at === powerStart) break;
      exponent += sign === MINUS ? -power : power;
    }
    if (byte !== COMMA && byte !== CLOSE) break;
    const magnitude = fromDigits(head, tail, tailDigits, exponent);
    // Multiplying by the sign spares a branch that could not be predicted.
    const value = Number.isNaN(magnitude)
      ? Number(bytes.toString("latin1", start, at))
      : magnitude * (1 - 2 * +negative);
    if (!Number.isFinite(value)) break;
    numbers[filled++] = value;
    position = byte === COMMA ? at + 1 : at;
  }
  run.position = position;
  run.filled = filled;
}
