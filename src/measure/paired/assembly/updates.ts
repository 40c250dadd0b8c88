// Lost updates. The first block holds the weights, and the second is made to hold their updates.
// Each step is the float64 operation that the scalar definition takes, so the counts are exact.
import { nearestEven, octaveOf, setCount, setLargest, shifterFor } from "./doubles";
import { FIRST, SECOND, THIRD } from "./layout";

/** From the moments in the second and third blocks. */
export function adamSteps(count: usize, rate: f64, rootFactor: f64, eps: f64): void {
  for (let at: usize = 0; at < 8 * count; at += 16) {
    const root = f64x2.mul(f64x2.sqrt(v128.load(at, THIRD)), f64x2.splat(rootFactor));
    const moved = f64x2.mul(v128.load(at, SECOND), f64x2.splat(-rate));
    v128.store(at, f64x2.div(moved, f64x2.add(root, f64x2.splat(eps))), SECOND);
  }
}

/**
 * Sets to zero each pair that is not finite. With `fromLater`, the second block holds the later weights.
 * Results: the updates that are not zero, the pairs that were not finite, and the largest |weight| + |update|.
 */
export function prepareUpdates(count: usize, fromLater: bool): void {
  const zero = f64x2.splat(0);
  const infinity = f64x2.splat(Infinity);
  const subtracted = i64x2.splat(fromLater ? -1 : 0);
  let moved = zero;
  let nonFinite = zero;
  let reach = zero;
  for (let at: usize = 0; at < 8 * count; at += 16) {
    const weights = v128.load(at, FIRST);
    let updates = f64x2.sub(v128.load(at, SECOND), v128.and(weights, subtracted));
    let sizes = f64x2.add(f64x2.abs(weights), f64x2.abs(updates));
    if (!i64x2.all_true(f64x2.lt(sizes, infinity))) {
      const finite = v128.and(f64x2.lt(f64x2.abs(weights), infinity), f64x2.lt(f64x2.abs(updates), infinity));
      nonFinite = i64x2.sub(nonFinite, v128.not(finite));
      updates = v128.and(updates, finite);
      sizes = v128.and(sizes, finite);
      v128.store(at, v128.and(weights, finite), FIRST);
    }
    v128.store(at, updates, SECOND);
    moved = i64x2.sub(moved, f64x2.ne(updates, zero));
    reach = f64x2.pmax(reach, sizes);
  }
  setCount(0, moved);
  setCount(1, nonFinite);
  setLargest(2, reach);
}

/** For rounding to nearest-even, far from overflow. Result: the weights that move. */
export function countApplied(count: usize, fractionBits: i32, minNormal: f64): void {
  const lowest = f64x2.splat(minNormal);
  const shifter = shifterFor(fractionBits);
  let applied = i64x2.splat(0);
  for (let at: usize = 0; at < 8 * count; at += 16) {
    const weights = v128.load(at, FIRST);
    const kept = nearestEven(weights, octaveOf(weights, lowest), shifter);
    const sums = f64x2.add(kept, v128.load(at, SECOND));
    applied = i64x2.sub(applied, f64x2.ne(nearestEven(sums, octaveOf(sums, lowest), shifter), kept));
  }
  setCount(0, applied);
}

/** In the order of ROUNDINGS. */
const NEAREST_EVEN = 0;
const NEAREST_AWAY = 1;
/** Adding a whole half would carry the float64 just below a half up to 1. */
const UNDER_HALF = 0.49999999999999994;

function roundAny(values: v128, lowest: v128, stepPerOctave: v128, rounding: i32, flushBelow: v128): v128 {
  const step = f64x2.mul(octaveOf(values, lowest), stepPerOctave);
  let steps = f64x2.div(values, step);
  if (rounding === NEAREST_AWAY)
    steps = f64x2.add(steps, v128.or(v128.and(steps, f64x2.splat(-0)), f64x2.splat(UNDER_HALF)));
  const rounded = f64x2.mul(rounding === NEAREST_EVEN ? f64x2.nearest(steps) : f64x2.trunc(steps), step);
  return v128.andnot(rounded, f64x2.lt(f64x2.abs(rounded), flushBelow));
}

/** For any cast and range. Results: the weights that move within the range, and the updates that overflow. */
export function countAppliedAny(
  count: usize,
  fractionBits: i32,
  minNormal: f64,
  largest: f64,
  rounding: i32,
  ftz: bool,
): void {
  const lowest = f64x2.splat(minNormal);
  const highest = f64x2.splat(largest);
  const stepPerOctave = f64x2.splat(1 / ((1 << fractionBits) as f64));
  const flushBelow = f64x2.splat(ftz ? minNormal : 0);
  let applied = i64x2.splat(0);
  let overflows = i64x2.splat(0);
  for (let at: usize = 0; at < 8 * count; at += 16) {
    const updates = v128.load(at, SECOND);
    const kept = roundAny(v128.load(at, FIRST), lowest, stepPerOctave, rounding, flushBelow);
    const next = roundAny(f64x2.add(kept, updates), lowest, stepPerOctave, rounding, flushBelow);
    const inRange = v128.and(f64x2.le(f64x2.abs(kept), highest), f64x2.le(f64x2.abs(next), highest));
    applied = i64x2.sub(applied, v128.and(f64x2.ne(next, kept), inRange));
    overflows = i64x2.sub(overflows, v128.andnot(f64x2.ne(updates, f64x2.splat(0)), inRange));
  }
  setCount(0, applied);
  setCount(1, overflows);
}
