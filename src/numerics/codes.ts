/** A format's values as bit patterns: sign, exponent field, fraction. */
import type { Format } from "./formats.js";
import { floorLog2, isNegative, powerOfTwo } from "./powers.js";
import { stepAt } from "./rounder.js";

export function signBit({ exponentBits, fractionBits }: Format): number {
  return powerOfTwo(exponentBits + fractionBits);
}

function infinityCode(format: Format): number {
  return signBit(format) - powerOfTwo(format.fractionBits);
}

export function decode(code: number, format: Format): number {
  const { fractionBits, specials } = format;
  if (specials === "fnuz" && code === signBit(format)) return NaN;
  const unsigned = code % signBit(format);
  const hiddenBit = powerOfTwo(fractionBits);
  const field = Math.floor(unsigned / hiddenBit);
  const significand = (unsigned % hiddenBit) + (field > 0 ? hiddenBit : 0);
  let magnitude = significand * powerOfTwo(Math.max(field, 1) - 1) * format.minSubnormal;
  if (magnitude > format.max) {
    if (specials !== "ieee" || unsigned !== infinityCode(format)) return NaN;
    magnitude = Infinity;
  }
  return code === unsigned ? magnitude : -magnitude;
}

/** The code of a value that the format holds. NaN gets the positive quiet NaN. */
export function encode(value: number, format: Format): number {
  const hiddenBit = powerOfTwo(format.fractionBits);
  if (Number.isNaN(value)) {
    if (format.specials === "ieee") return infinityCode(format) + hiddenBit / 2;
    return signBit(format) - (format.specials === "fnuz" ? 0 : 1);
  }
  const sign = isNegative(value) ? signBit(format) : 0;
  const magnitude = Math.abs(value);
  if (magnitude === Infinity) return sign + infinityCode(format);
  // A normal value's hidden bit carries into the exponent field, which therefore counts from 0 here.
  const octave = Math.max(floorLog2(magnitude) - format.minExponent, 0);
  return sign + octave * hiddenBit + magnitude / stepAt(magnitude, format);
}

const single = new Float32Array(1);
const singleBits = new Uint32Array(single.buffer);

/** `decode` for BF16, which is the top half of float32, at a tenth of the cost. */
export function bfloat16At(code: number): number {
  singleBits[0] = code << 16;
  return single[0];
}
