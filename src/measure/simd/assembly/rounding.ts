// The rounded values themselves, bit for bit as the scalar rounder gives them, and what is made of them.
import { before, exponentBits, isSingle, octaveOf, pinned, raising, roundByAdding, sumOf, unsignedBits } from "./lanes";
import { CODES, ROUNDED, RUN_SCALES, WEIGHTS } from "./layout";
import { Cast, NEAREST_EVEN, span, TOWARD_ZERO, UNSCALED } from "./records";
import { runEnd } from "./runs";

/** Two values of type F, as float64. */
function pairAt<F>(from: usize, index: usize): v128 {
  return isSingle<F>() ? f64x2.promote_low_f32x4(v128.load64_zero(from + 4 * index)) : v128.load(from + 8 * index);
}

/** Moves a result of rounding to nearest even to where `rounding` has it. */
function roundOtherwise(element: v128, result: v128, step: v128, rounding: f64): v128 {
  if (rounding === NEAREST_EVEN) return result;
  if (rounding === TOWARD_ZERO) return f64x2.sub(result, v128.and(step, f64x2.gt(result, element)));
  const rest = f64x2.sub(element, result);
  return f64x2.add(result, v128.and(step, f64x2.eq(f64x2.add(rest, rest), step)));
}

/** Rounds finite values of type F, with clamping, to float64 in ROUNDED. */
export function roundRuns<F>(place: usize, from: usize, runs: usize): void {
  const cast = Cast.at(place);
  const scaled = cast.scaleRule !== UNSCALED;
  const rounding = cast.rounding;
  const flushBelow = cast.ftz ? cast.minNormal : 0;
  const exponent = exponentBits<f64>();
  const lowestOctave = pinned(f64x2.splat(cast.lowestOctave));
  const ceiling = pinned(f64x2.splat(cast.largest));
  const raise = raising<f64>(cast.fractionBits as i32);
  const stepOfOne = pinned(f64x2.splat(1 / ((1 << (cast.fractionBits as i32)) as f64)));
  const signBit = pinned(f64x2.splat(-0.0));
  const zeros = pinned(f64x2.splat(cast.zero));
  const isPlain = rounding === NEAREST_EVEN && flushBelow === 0;
  let index: usize = 0;
  for (let run: usize = 0; run < runs; run++) {
    const end = runEnd(run);
    const scale = scaled ? v128.load64_splat(8 * run, RUN_SCALES) : f64x2.splat(1);
    do {
      const value = inline.always(pairAt<F>(from, index));
      let element = v128.andnot(value, signBit);
      if (scaled) element = f64x2.div(element, scale);
      element = f64x2.pmin(element, ceiling);
      const octave = inline.always(octaveOf<f64>(element, exponent, lowestOctave));
      let result = inline.always(roundByAdding<f64>(element, octave, raise));
      if (!isPlain) {
        result = inline.always(roundOtherwise(element, result, f64x2.mul(octave, stepOfOne), rounding));
        result = v128.and(result, f64x2.ge(result, f64x2.splat(flushBelow)));
      }
      const signed = f64x2.add(v128.or(result, v128.and(value, signBit)), zeros);
      v128.store(8 * index, f64x2.mul(signed, scale), ROUNDED);
      index += 2;
    } while (index < end);
    index = end;
  }
}

/** Like `roundRuns`, but ROUNDED gets the elements, without their scales, and the cast gets what they lose. */
export function quantiseRuns<F>(place: usize, from: usize, runs: usize): void {
  const cast = Cast.at(place);
  const fractionBits = cast.fractionBits as i32;
  const rounding = cast.rounding;
  const ftz = cast.ftz !== 0;
  const exponent = exponentBits<f64>();
  const lowestOctave = pinned(f64x2.splat(cast.lowestOctave));
  const lowestNormal = pinned(f64x2.splat(cast.minNormal));
  const ceiling = pinned(f64x2.splat(cast.largest));
  const raise = raising<f64>(fractionBits);
  const zeros = f64x2.splat(0);
  // Two counts share a vector, for want of registers.
  let nonzeroAndNormal = zeros;
  let overflowingAndPresent = zeros;
  let index: usize = 0;
  for (let run: usize = 0; run < runs; run++) {
    const end = runEnd(run);
    const scale = v128.load64_splat(8 * run, RUN_SCALES);
    do {
      let value = inline.always(pairAt<F>(from, index));
      if (index + 1 === end) value = before(8, value);
      const magnitude = f64x2.abs(value);
      const element = f64x2.pmin(f64x2.div(magnitude, scale), f64x2.add(ceiling, ceiling));
      const octave = inline.always(octaveOf<f64>(element, exponent, lowestOctave));
      let result = inline.always(roundByAdding<f64>(element, octave, raise));
      if (rounding !== NEAREST_EVEN) {
        result = roundOtherwise(element, result, f64x2.div(octave, f64x2.splat((1 << fractionBits) as f64)), rounding);
      }
      const isNormal = f64x2.ge(result, lowestNormal);
      const isPresent = f64x2.gt(magnitude, zeros);
      nonzeroAndNormal = i32x4.sub(nonzeroAndNormal, v128.shuffle<u32>(f64x2.gt(result, zeros), isNormal, 0, 2, 4, 6));
      overflowingAndPresent = i32x4.sub(
        overflowingAndPresent,
        v128.shuffle<u32>(f64x2.gt(result, ceiling), isPresent, 0, 2, 4, 6),
      );
      result = f64x2.pmin(result, ceiling);
      if (ftz) result = v128.and(result, isNormal);
      v128.store(8 * index, v128.or(result, v128.and(v128.xor(value, magnitude), isPresent)), ROUNDED);
      index += 2;
    } while (index < end);
    index = end;
  }
  const present = highPairOf(overflowingAndPresent);
  span.nonzero += present;
  cast.overflow += lowPairOf(overflowingAndPresent);
  cast.addCounts(present, lowPairOf(nonzeroAndNormal), highPairOf(nonzeroAndNormal));
  sumLosses<F>(cast, from, runs);
}

function lowPairOf(counts: v128): f64 {
  return (i32x4.extract_lane(counts, 0) + i32x4.extract_lane(counts, 1)) as f64;
}

function highPairOf(counts: v128): f64 {
  return (i32x4.extract_lane(counts, 2) + i32x4.extract_lane(counts, 3)) as f64;
}

/** The errors of the elements in ROUNDED, which a reader multiplies by their scales in float32. */
function sumLosses<F>(cast: Cast, from: usize, runs: usize): void {
  const unsigned = unsignedBits<f64>();
  const lowestNormal = pinned(f64x2.splat(cast.minNormal));
  let squares = f64x2.splat(0);
  let flushedSquares = squares;
  let relativeSum = squares;
  let relativeMax = squares;
  let energy = squares;
  let index: usize = 0;
  for (let run: usize = 0; run < runs; run++) {
    const end = runEnd(run);
    const scale = v128.load64_splat(8 * run, RUN_SCALES);
    do {
      let magnitude = v128.and(inline.always(pairAt<F>(from, index)), unsigned);
      let element = v128.and(v128.load(8 * index, ROUNDED), unsigned);
      if (index + 1 === end) {
        magnitude = before(8, magnitude);
        element = before(8, element);
      }
      const result = f64x2.promote_low_f32x4(f32x4.demote_f64x2_zero(f64x2.mul(element, scale)));
      const loss = v128.and(f64x2.sub(result, magnitude), unsigned);
      const flushedLoss = v128.bitselect(loss, magnitude, f64x2.ge(element, lowestNormal));
      const relative = v128.and(f64x2.div(loss, magnitude), f64x2.gt(magnitude, f64x2.splat(0)));
      energy = f64x2.add(energy, f64x2.mul(magnitude, magnitude));
      squares = f64x2.add(squares, f64x2.mul(loss, loss));
      flushedSquares = f64x2.add(flushedSquares, f64x2.mul(flushedLoss, flushedLoss));
      relativeSum = f64x2.add(relativeSum, relative);
      relativeMax = f64x2.pmax(relativeMax, relative);
      index += 2;
    } while (index < end);
    index = end;
  }
  cast.addErrors<f64>(squares, flushedSquares, relativeSum, relativeMax, 1);
  span.energy += sumOf<f64>(energy);
}

/** Turns the integers in CODES from float32 into bytes, in place, counted from `zero`. */
function packIntegers(count: usize, zero: i32): void {
  const zeros = pinned(i32x4.splat(zero));
  for (let index: usize = 0; index < count; index += 4) {
    const codes = i32x4.add(i32x4.trunc_sat_f32x4_s(v128.load(4 * index, CODES)), zeros);
    const halves = i16x8.narrow_i32x4_u(codes, codes);
    v128.store32_lane(index, i8x16.narrow_i16x8_u(halves, halves), 0, CODES);
  }
}

/** Copies ROUNDED to CODES as float32. */
export function narrow(count: usize): void {
  for (let at: usize = 0; at < 4 * count; at += 16) {
    const low = f32x4.demote_f64x2_zero(v128.load(2 * at, ROUNDED));
    const high = f32x4.demote_f64x2_zero(v128.load(2 * at, ROUNDED + 16));
    v128.store(at, v128.shuffle<u64>(low, high, 0, 2), CODES);
  }
}

/**
 * Turns the float32 in CODES, which the format holds exactly, into its codes of one or two bytes, in place. A normal
 * value only loses its low bits and moves to the other bias. A subnormal one counts its steps when it is added to a
 * number whose last bit is one step.
 */
export function pack(place: usize, count: usize): void {
  const cast = Cast.at(place);
  const codeBits = cast.storageBits as i32;
  const fractionBits = cast.fractionBits as i32;
  if (cast.isInteger) {
    packIntegers(count, 1 << (codeBits - 1));
    return;
  }
  const unsigned = unsignedBits<f32>();
  const lowestNormal = pinned(f32x4.splat(cast.minNormal as f32));
  const rebias = pinned(i32x4.sub(lowestNormal, i32x4.splat(1 << 23)));
  const large = pinned(i32x4.add(lowestNormal, raising<f32>(fractionBits)));
  const signBit = pinned(i32x4.splat(1 << (codeBits - 1)));
  for (let index: usize = 0; index < count; index += 4) {
    const value = v128.load(4 * index, CODES);
    const magnitude = v128.and(value, unsigned);
    const normal = i32x4.shr_u(i32x4.sub(magnitude, rebias), 23 - fractionBits);
    const subnormal = i32x4.sub(f32x4.add(magnitude, large), large);
    const code = v128.bitselect(subnormal, normal, i32x4.gt_s(lowestNormal, magnitude));
    const codes = v128.or(code, v128.and(i32x4.shr_s(value, 31), signBit));
    const halves = i16x8.narrow_i32x4_u(codes, codes);
    if (codeBits > 8) v128.store64_lane(2 * index, halves, 0, CODES);
    else v128.store32_lane(index, i8x16.narrow_i16x8_u(halves, halves), 0, CODES);
  }
}

/** Adds `share` of each value of type F, or of its square, to WEIGHTS. */
export function addWeights<F>(from: usize, count: usize, share: f64, squared: bool, isFirst: bool): void {
  const shares = pinned(f64x2.splat(share));
  for (let index: usize = 0; index < count; index += 2) {
    const value = inline.always(pairAt<F>(from, index));
    let weight = f64x2.mul(squared ? f64x2.mul(value, value) : value, shares);
    if (!isFirst) weight = f64x2.add(weight, v128.load(8 * index, WEIGHTS));
    v128.store(8 * index, weight, WEIGHTS);
  }
}

/** The sum of WEIGHTS, or NaN if one is negative. */
export function sumWeights(count: usize): f64 {
  store<f64>(8 * count, 0, WEIGHTS);
  let sum = f64x2.splat(0);
  let negative = sum;
  for (let at: usize = 0; at < 8 * count; at += 16) {
    const weight = v128.load(at, WEIGHTS);
    sum = f64x2.add(sum, weight);
    negative = v128.or(negative, f64x2.lt(weight, f64x2.splat(0)));
  }
  return v128.any_true(negative) ? NaN : sumOf<f64>(sum);
}

/** Σ WEIGHTS × (ROUNDED − value)², for values of type F. */
export function weighErrors<F>(from: usize, count: usize): f64 {
  let sum = f64x2.splat(0);
  for (let index: usize = 0; index < count; index += 2) {
    const error = f64x2.sub(v128.load(8 * index, ROUNDED), inline.always(pairAt<F>(from, index)));
    let term = f64x2.mul(f64x2.mul(v128.load(8 * index, WEIGHTS), error), error);
    if (index + 1 === count) term = before(8, term);
    sum = f64x2.add(sum, term);
  }
  return sumOf<f64>(sum);
}
