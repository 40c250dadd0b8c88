// Operations on a vector of two float64.
import { RESULTS } from "./layout";

/** The power of two at or below each magnitude, but no less than `minNormal`. A format's step is a fixed part of it. */
export function octaveOf(values: v128, minNormal: v128): v128 {
  return f64x2.pmax(v128.and(values, f64x2.splat(Infinity)), minNormal);
}

/** What `nearestEven` multiplies an octave by. */
export function shifterFor(fractionBits: i32): v128 {
  return f64x2.splat(1.5 * (((1 as i64) << (52 - fractionBits)) as f64));
}

/** The sum's last bit is worth one step of the format, for either sign, so the addition itself rounds. */
export function nearestEven(values: v128, octave: v128, shifter: v128): v128 {
  const shift = f64x2.mul(octave, shifter);
  return f64x2.sub(f64x2.add(values, shift), shift);
}

export function setSum(index: usize, vector: v128): void {
  store<f64>(8 * index, f64x2.extract_lane(vector, 0) + f64x2.extract_lane(vector, 1), RESULTS);
}

export function setLargest(index: usize, vector: v128): void {
  store<f64>(8 * index, max(f64x2.extract_lane(vector, 0), f64x2.extract_lane(vector, 1)), RESULTS);
}

/** A true lane of a comparison is -1, so `counts` is made by subtracting them. */
export function setCount(index: usize, counts: v128): void {
  store<f64>(8 * index, (i64x2.extract_lane(counts, 0) + i64x2.extract_lane(counts, 1)) as f64, RESULTS);
}
