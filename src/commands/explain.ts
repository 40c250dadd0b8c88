import { InputError } from "../errors.js";
import type { Cast } from "../numerics/casts.js";
import { encode } from "../numerics/codes.js";
import { parseNumber } from "../numerics/literals.js";
import { overflows, round, roundToGrid, stepAt } from "../numerics/rounder.js";
import { parseScale } from "../quantities.js";
import type { Explained, Explanation, JsonNumber } from "../report/results.js";
import { quoted } from "../text.js";
import { type CastOptions, castsOf, castWarnings, refuseScaled } from "./options.js";

function jsonNumber(value: number): JsonNumber {
  return Number.isFinite(value) ? value : Number.isNaN(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
}

/** The format's nearest values below and above `x`, not counting `x` itself. Null past the largest. */
function neighboursOf(x: number, { format }: Cast): Pick<Explained, "below" | "above"> {
  if (Number.isNaN(x)) return { below: null, above: null };
  if (x === 0) return { below: -format.minSubnormal, above: format.minSubnormal };
  const magnitude = Math.abs(x);
  const floor = magnitude > format.max ? format.max : roundToGrid(magnitude, format, "toward-zero");
  const inner = floor < magnitude ? floor : floor - stepAt(floor * (1 - 2 ** -30), format);
  const outer = floor === format.max ? null : floor + stepAt(floor, format);
  return x > 0 ? { below: inner, above: outer } : { below: outer && -outer, above: inner && -inner };
}

function outcomeOf(x: number, result: number, cast: Cast): Explained["outcome"] {
  if (!Number.isFinite(x)) return "non-finite";
  if (x === 0) return "exact";
  if (overflows(Math.abs(x), cast)) return "overflow";
  const rounded = roundToGrid(Math.abs(x), cast.format, cast.rounding);
  if (rounded < cast.format.minNormal) return rounded === 0 ? "underflow" : "subnormal";
  return result === x ? "exact" : "rounded";
}

function explainIn(cast: Cast, x: number): Explained {
  const { exponentBits, fractionBits, storageBits, specials } = cast.format;
  const result = round(x, cast);
  const width = 1 + exponentBits + fractionBits;
  const code = Number.isNaN(result) && specials === "none" ? undefined : encode(result, cast.format);
  const binary = code?.toString(2).padStart(width, "0");
  const stored = code === undefined ? undefined : code * 2 ** (storageBits - width);
  return {
    result: jsonNumber(result),
    outcome: outcomeOf(x, result, cast),
    bits: binary ? [binary[0], binary.slice(1, 1 + exponentBits), binary.slice(1 + exponentBits)].join(" ") : null,
    hex: stored === undefined ? null : `0x${stored.toString(16).padStart(Math.ceil(storageBits / 4), "0")}`,
    ...neighboursOf(x, cast),
    error: Number.isFinite(x) && Number.isFinite(result) ? (x === 0 ? 0 : Math.abs((result - x) / x)) : null,
  };
}

export function explain(texts: readonly string[], options: CastOptions & { scale?: string }): Explanation {
  const casts = castsOf(options);
  const scale = parseScale(options.scale ?? 1, "--scale");
  refuseScaled(casts);
  const values = texts.map((input) => {
    const value = parseNumber(input);
    if (value === undefined)
      throw new InputError(`${quoted(input)} is not a number.\nWrite it as 0.1, -1e-8, 0x1p-32, 2^-24, inf or nan.`);
    const spellsZero = !/[1-9a-f]/i.test(input.replace(/^[^\d.]*(0x[^p]*|[^e]*).*/i, "$1").replace(/^0x/i, ""));
    if (value === 0 ? !spellsZero : !Number.isFinite(value) && /\d/.test(input)) {
      throw new InputError(`${quoted(input)} is beyond the range of float64, and so of every format.`);
    }
    return {
      input,
      value: jsonNumber(value),
      casts: Object.fromEntries(casts.map((cast) => [cast.id, explainIn(cast, value * scale)])),
    };
  });
  return { scale, warnings: castWarnings(casts), values };
}
