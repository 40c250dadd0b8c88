// Operations on a vector of two float64.
import { RESULTS } from "./layout";

/** A loop's constant. V8 would compute a plain one anew in every turn, but it does not move a load. */
export function pinned(vector: v128): v128 {
  v128.store(RESULTS + 512, vector);
  return v128.load(RESULTS + 512);
}

export function constant(value: f64): v128 {
  return pinned(f64x2.splat(value));
}

/** All the bits but the sign. An `and` with them is one instruction, where `abs` is three. */
export function unsignedBits(): v128 {
  return pinned(i64x2.splat(i64.MAX_VALUE));
}

/**
 * The power of two at or below each magnitude, but no less than `lowest`. A format's step is a fixed part of it.
 * The bits of `infinity` are those of the exponent.
 */
export function octaveOf(values: v128, infinity: v128, lowest: v128): v128 {
  return f64x2.pmax(v128.and(values, infinity), lowest);
}

/** What `nearestEven` multiplies an octave by. */
export function shifterFor(fractionBits: i32): v128 {
  return constant(1.5 * (((1 as i64) << (52 - fractionBits)) as f64));
}

/** The sum's last bit is worth one step of the format, for either sign, so the addition itself rounds. */
export function nearestEven(values: v128, octave: v128, shifter: v128): v128 {
  const shift = f64x2.mul(octave, shifter);
  return f64x2.sub(f64x2.add(values, shift), shift);
}

export function sumOf(vector: v128): f64 {
  return f64x2.extract_lane(vector, 0) + f64x2.extract_lane(vector, 1);
}

export function largestOf(vector: v128): f64 {
  return max(f64x2.extract_lane(vector, 0), f64x2.extract_lane(vector, 1));
}

/** A true lane of a comparison is -1, so counts are made by subtracting them. Lanes of either width add up alike. */
export function countOf(counts: v128): f64 {
  const pair = i32x4.extract_lane(counts, 0) + i32x4.extract_lane(counts, 1);
  return (pair + i32x4.extract_lane(counts, 2) + i32x4.extract_lane(counts, 3)) as f64;
}

export function setResult(index: usize, value: f64): void {
  store<f64>(8 * index, value, RESULTS);
}
