import { powerOfTwo } from "./powers.js";

const DECIMAL = /^(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/;
const HEXADECIMAL = /^0x(?=\.?[\da-f])([\da-f]*)(?:\.([\da-f]*))?p([+-]?\d+)$/;
const POWER_OF_TWO = /^2(?:\^|\*\*)(?:([+-]?\d+)|\(([+-]?\d+)\))$/;

/** digits × 2^exponent, rounded once to float64. */
function hexFloat(digits: bigint, exponent: number): number {
  // Bits that float64 has no room for: those past its 53, or below its smallest subnormal.
  const length = digits.toString(2).length;
  const excess = Math.max(length - 53, -1074 - exponent, 0);
  if (digits === 0n || excess > length) return 0;
  let kept = digits >> BigInt(excess);
  const twiceTheRest = (digits - (kept << BigInt(excess))) << 1n;
  const step = 1n << BigInt(excess);
  if (twiceTheRest > step || (twiceTheRest === step && kept % 2n === 1n)) kept++;
  return Number(kept) * powerOfTwo(exponent + excess);
}

function parseMagnitude(text: string): number | undefined {
  if (DECIMAL.test(text)) return Number(text);
  if (text === "inf" || text === "infinity") return Infinity;
  if (text === "nan") return NaN;
  const hex = HEXADECIMAL.exec(text);
  if (hex) {
    const [, whole, fraction = "", exponent] = hex;
    return hexFloat(BigInt(`0x${whole}${fraction}`), Number(exponent) - 4 * fraction.length);
  }
  const power = POWER_OF_TWO.exec(text);
  return power ? powerOfTwo(Number(power[1] ?? power[2])) : undefined;
}

/** Reads -1e-8, .5, 0x1.8p-32, 2^-24, 2**10, inf or NaN. Anything else is undefined. */
export function parseNumber(text: string): number | undefined {
  const signed = text.trim().toLowerCase();
  const magnitude = parseMagnitude(signed.replace(/^[+\-\u2212]/, ""));
  return magnitude !== undefined && /^[-\u2212]/.test(signed) ? -magnitude : magnitude;
}
