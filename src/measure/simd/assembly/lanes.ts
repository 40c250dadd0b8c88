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
