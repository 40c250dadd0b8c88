// Operations on a vector of four float32 or two float64, F being the lane's type. All of them compile away.
import { RESULTS } from "./layout";

export function isSingle<F>(): bool {
  return sizeof<F>() === 4;
}

export function fractionBitsOf<F>(): i32 {
  return isSingle<F>() ? 23 : 52;
}

export function splat<F>(value: f64): v128 {
  return isSingle<F>() ? f32x4.splat(value as f32) : f64x2.splat(value);
}

export function splatBits<F>(bits: i64): v128 {
  return isSingle<F>() ? i32x4.splat(bits as i32) : i64x2.splat(bits);
}

/**
 * A loop's constant. V8 would otherwise compute it anew in every turn, which takes as long as the work itself. It does
 * not move a load.
 */
export function pinned(vector: v128): v128 {
  v128.store(RESULTS + 512, vector);
  return v128.load(RESULTS + 512);
}

/** All the bits of a lane but its sign. An `and` with them is one instruction, where `abs` is three. */
export function unsignedBits<F>(): v128 {
  return pinned(isSingle<F>() ? i32x4.splat(i32.MAX_VALUE) : i64x2.splat(i64.MAX_VALUE));
}

export function exponentBits<F>(): v128 {
  return pinned(splat<F>(Infinity));
}

export function addBits<F>(left: v128, right: v128): v128 {
  return isSingle<F>() ? i32x4.add(left, right) : i64x2.add(left, right);
}

/** A true lane of a comparison is -1, so subtracting it counts it. */
export function countTrue<F>(counts: v128, comparison: v128): v128 {
  return isSingle<F>() ? i32x4.sub(counts, comparison) : i64x2.sub(counts, comparison);
}

/** Magnitudes are ordered as their bits are, and the integer units are the less busy. */
export function exceeds<F>(left: v128, right: v128): v128 {
  return isSingle<F>() ? i32x4.gt_s(left, right) : i64x2.gt_s(left, right);
}

export function larger<F>(left: v128, right: v128): v128 {
  return isSingle<F>() ? i32x4.max_s(left, right) : f64x2.pmax(left, right);
}

/** The magnitude just below `at`: what exceeds it is `at` or more. */
export function justBelow<F>(at: v128): v128 {
  return addBits<F>(at, splatBits<F>(-1));
}

const ONES_THEN_ZEROS = memory.data<i64>([-1, -1, 0, 0]);

/** The first `bytes` of a vector, with zeros after them. */
export function before(bytes: usize, vector: v128): v128 {
  return v128.and(vector, v128.load(ONES_THEN_ZEROS + 16 - bytes));
}

/** The power of two at or below a magnitude, but at least `lowest`. */
export function octaveOf<F>(magnitude: v128, exponent: v128, lowest: v128): v128 {
  return inline.always(larger<F>(v128.and(magnitude, exponent), lowest));
}

/** How far to raise an exponent field so that the lane's last bit is worth one of the format's steps. */
export function raising<F>(fractionBits: i32): v128 {
  return pinned(splatBits<F>(((fractionBitsOf<F>() - fractionBits) as i64) << fractionBitsOf<F>()));
}

/** With c so large that its last bit is one step, the processor's own rounding of `(a + c) - c` is the format's. */
export function roundByAdding<F>(magnitude: v128, octave: v128, raise: v128): v128 {
  const large = inline.always(addBits<F>(octave, raise));
  return v128.sub<F>(v128.add<F>(magnitude, large), large);
}

function laneAt<F>(vector: v128, lane: usize): f64 {
  v128.store(RESULTS + 512, vector);
  return load<F>(RESULTS + 512 + lane * sizeof<F>()) as f64;
}

export function sumOf<F>(vector: v128): f64 {
  const pair = laneAt<F>(vector, 0) + laneAt<F>(vector, 1);
  return isSingle<F>() ? pair + (laneAt<F>(vector, 2) + laneAt<F>(vector, 3)) : pair;
}

export function largestOf<F>(vector: v128): f64 {
  const pair = max(laneAt<F>(vector, 0), laneAt<F>(vector, 1));
  return isSingle<F>() ? max(pair, max(laneAt<F>(vector, 2), laneAt<F>(vector, 3))) : pair;
}

export function smallestOf<F>(vector: v128): f64 {
  return -largestOf<F>(v128.neg<F>(vector));
}

/** The high half of a 64-bit count is zero, so both kinds of lane add up as 32-bit ones. */
export function countOf(counts: v128): f64 {
  const pair = i32x4.extract_lane(counts, 0) + i32x4.extract_lane(counts, 1);
  return (pair + i32x4.extract_lane(counts, 2) + i32x4.extract_lane(counts, 3)) as f64;
}

export function setResult(index: usize, value: f64): void {
  store<f64>(RESULTS + index * 8, value);
}
