/** Decimal digits to the nearest float64, several times faster than `Number` on a string. */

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
export function fromDigits(head: number, tail: number, tailDigits: number, exponent: number): number {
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
