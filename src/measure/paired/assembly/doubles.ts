// Rounding two signed float64 at a time.
import { pinned } from "../../simd/assembly/lanes";

export function constant(value: f64): v128 {
  return pinned(f64x2.splat(value));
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
