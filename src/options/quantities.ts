/** Shares, scales and sizes, as they are typed in flags, options and config files. `label` names where. */

import { parseNumber } from "../numerics/literals.js";
import { InputError } from "../support/errors.js";
import { quoted } from "../support/text.js";

/** The kernel squares a value times the scale, and this leaves float64 room for that. */
const SCALE_OCTAVES = 200;

function refuse(label: string, value: unknown, expected: string): InputError {
  return new InputError(
    `${label} must be ${expected}, and is ${typeof value === "string" ? quoted(value) : String(value)}.`,
  );
}

function numberOf(value: unknown): number {
  return typeof value === "number" ? value : ((typeof value === "string" ? parseNumber(value) : undefined) ?? NaN);
}

/** Reads 0, 0.5% or 0.005. */
export function parseShare(value: unknown, label: string): number {
  const percentage = typeof value === "string" ? /^\s*([\d.]+)(?:e([+-]?\d+))?\s*%\s*$/i.exec(value) : null;
  // Moving the decimal point, and not dividing, makes 0.07% exactly what 7 / 10000 is.
  const share = percentage ? Number(`${percentage[1]}e${Number(percentage[2] ?? 0) - 2}`) : numberOf(value);
  if (!percentage && share >= 1 && share <= 100) {
    throw new InputError(
      `${label} ${share} is ambiguous.\nWrite ${share}% for a percentage, or ${share / 100} for the same as a share.`,
    );
  }
  if (!(share >= 0 && share <= 1)) throw refuse(label, value, "a share from 0 to 100%, such as 0, 0.5% or 0.005");
  return Math.abs(share);
}

export function parseScale(value: unknown, label: string): number {
  const scale = numberOf(value);
  if (!(scale > 0)) throw refuse(label, value, "a positive number, such as 1024, 2^10 or 2**10");
  if (Math.abs(Math.log2(scale)) > SCALE_OCTAVES)
    throw refuse(label, value, `from 2^-${SCALE_OCTAVES} to 2^${SCALE_OCTAVES}`);
  return scale;
}

export function parseOctaves(value: unknown, label: string): number {
  const octaves = numberOf(value);
  if (!(octaves >= 0 && octaves <= SCALE_OCTAVES))
    throw refuse(label, value, `a number of powers of two, from 0 to ${SCALE_OCTAVES}, such as 2`);
  return octaves;
}

export function parsePositive(value: unknown, label: string): number {
  const number = numberOf(value);
  if (!(number > 0 && number < Infinity)) throw refuse(label, value, "a positive number");
  return number;
}

export function parseWhole(value: unknown, label: string, least: number): number {
  const whole = typeof value === "string" && /^0x[\da-f]+$/i.test(value) ? Number(value) : numberOf(value);
  if (!Number.isSafeInteger(whole) || whole < least) throw refuse(label, value, `a whole number of at least ${least}`);
  return whole;
}

const BYTE_PREFIXES = ["", "k", "m", "g", "t"];

/** Reads 70MiB, 4GB or 1500000. */
export function parseBytes(value: string, label: string): number {
  const [, amount, prefix = "", binary, unit] =
    /^\s*([\d.]+(?:e\+?\d+)?)\s*(?:([kmgt])(i)?)?(b)?\s*$/i.exec(value) ?? [];
  if (prefix && !binary && !unit) {
    const start = `${amount}${prefix.toUpperCase()}`;
    throw new InputError(
      `${label} ${start} is ambiguous.\nWrite ${start}B for powers of 1000, or ${start}iB for 1024.`,
    );
  }
  const exact = Number(amount) * (binary ? 1024 : 1000) ** BYTE_PREFIXES.indexOf(prefix.toLowerCase());
  // 4.1 times 1e9 falls just short of a whole number.
  const bytes = Math.floor(Number(exact.toPrecision(15)));
  if (!(bytes >= 1 && Number.isSafeInteger(bytes))) throw refuse(label, value, "a size, such as 70MiB or 4GB");
  return bytes;
}

/** Reads 64,128 or 64x128 or (64, 128). */
export function parseShape(value: unknown, label: string): number[] {
  const sizes =
    typeof value === "string" ? value.replace(/^\s*[([]|,?\s*[)\]]\s*$/g, "").split(/[,x\u00d7]/) : [value].flat();
  const shape = sizes.map(numberOf);
  if (!shape.every((size) => Number.isSafeInteger(size) && size >= 0))
    throw refuse(label, value, "sizes with commas between, such as 64,128");
  return shape;
}
