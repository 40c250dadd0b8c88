// How far the second block is from the first, the reference, and how far rounding alone would take it.
import { largestOf, octaveOf, setResult, sumOf, unsignedBits } from "../../simd/assembly/lanes";
import { constant, nearestEven, shifterFor } from "./doubles";
import { FIRST, SECOND, THIRD } from "./layout";

/**
 * Results: the sums of the squares of the reference, of the differences, of a format's rounding noise, and of the errors
 * of casting to it; then the largest difference. A value's noise is a step / √12, but never more than the value itself.
 */
export function sumDifferences(start: usize, end: usize, fractionBits: i32, minNormal: f64): void {
  const infinity = constant(Infinity);
  const unsigned = unsignedBits<f64>();
  const lowest = constant(minNormal);
  // Float64 has no room for the shift, and nothing to round.
  const shifter = fractionBits < 52 ? shifterFor(fractionBits) : constant(0);
  const noisePerOctave = constant(1 / (sqrt<f64>(12) * (((1 as i64) << fractionBits) as f64)));
  let squares = f64x2.splat(0);
  let differences = squares;
  let noises = squares;
  let castErrors = squares;
  let largest = squares;
  for (let at: usize = 8 * start; at < 8 * end; at += 16) {
    const reference = v128.load(at, FIRST);
    const difference = f64x2.sub(v128.load(at, SECOND), reference);
    const octave = octaveOf<f64>(reference, infinity, lowest);
    const noise = f64x2.pmin(f64x2.mul(octave, noisePerOctave), v128.and(reference, unsigned));
    const castError = f64x2.sub(nearestEven(reference, octave, shifter), reference);
    squares = f64x2.add(squares, f64x2.mul(reference, reference));
    differences = f64x2.add(differences, f64x2.mul(difference, difference));
    noises = f64x2.add(noises, f64x2.mul(noise, noise));
    castErrors = f64x2.add(castErrors, f64x2.mul(castError, castError));
    largest = f64x2.pmax(largest, v128.and(difference, unsigned));
  }
  setResult(0, sumOf<f64>(squares));
  setResult(1, sumOf<f64>(differences));
  setResult(2, sumOf<f64>(noises));
  setResult(3, sumOf<f64>(castErrors));
  setResult(4, largestOf<f64>(largest));
}

/**
 * The sum of the squares of the noise of rounding to the steps in the third block, which is a step / √12. With a code
 * for zero, it is no more than rounding could give at its worst: values that are far below their steps lose far less.
 */
export function sumStepNoise(start: usize, end: usize, hasZero: bool): f64 {
  const quarter = constant(0.25);
  let squares = f64x2.splat(0);
  let worst = squares;
  for (let at: usize = 8 * start; at < 8 * end; at += 16) {
    const reference = v128.load(at, FIRST);
    const steps = v128.load(at, THIRD);
    const square = f64x2.mul(steps, steps);
    squares = f64x2.add(squares, square);
    worst = f64x2.add(worst, f64x2.pmin(f64x2.mul(square, quarter), f64x2.mul(reference, reference)));
  }
  const noise = sumOf<f64>(squares) / 12;
  return hasZero ? min(noise, sumOf<f64>(worst)) : noise;
}
