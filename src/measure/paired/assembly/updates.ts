// Lost updates. The first block holds the weights, and the second is made to hold their updates.
// Each step is the float64 operation that the scalar definition takes, so the counts are exact.
import { countOf, largestOf, octaveOf, pinned, setResult, unsignedBits } from "../../simd/assembly/lanes";
import { constant, nearestEven, shifterFor } from "./doubles";
import { FIRST, SECOND, THIRD } from "./layout";

/** From the moments in the second and third blocks. */
export function adamSteps(count: usize, rate: f64, rootFactor: f64, eps: f64): void {
  const rates = constant(-rate);
  const rootFactors = constant(rootFactor);
  const epsilons = constant(eps);
  for (let at: usize = 0; at < 8 * count; at += 16) {
    const roots = f64x2.mul(f64x2.sqrt(v128.load(at, THIRD)), rootFactors);
    v128.store(at, f64x2.div(f64x2.mul(v128.load(at, SECOND), rates), f64x2.add(roots, epsilons)), SECOND);
  }
}

/**
 * Sets to zero each pair that is not finite. With `fromLater`, the second block holds the later weights.
 * Results: the updates that are not zero, the largest magnitude of a weight or an update, and the pairs set to zero.
 */
export function prepareUpdates(count: usize, fromLater: bool): void {
  const zero = constant(0);
  const infinity = constant(Infinity);
  const unsigned = unsignedBits<f64>();
  const subtracted = pinned(i64x2.splat(fromLater ? -1 : 0));
  let moved = zero;
  let nonFinite = zero;
  let amax = zero;
  for (let at: usize = 0; at < 8 * count; at += 16) {
    const weights = v128.load(at, FIRST);
    const updates = f64x2.sub(v128.load(at, SECOND), v128.and(weights, subtracted));
    const magnitudes = v128.and(weights, unsigned);
    const sizes = v128.and(updates, unsigned);
    const finite = v128.and(f64x2.lt(magnitudes, infinity), f64x2.lt(sizes, infinity));
    v128.store(at, v128.and(weights, finite), FIRST);
    v128.store(at, v128.and(updates, finite), SECOND);
    nonFinite = i64x2.sub(nonFinite, i64x2.eq(finite, zero));
    moved = i64x2.sub(moved, v128.and(f64x2.ne(updates, zero), finite));
    amax = f64x2.pmax(amax, v128.and(f64x2.pmax(magnitudes, sizes), finite));
  }
  setResult(0, countOf(moved));
  setResult(1, largestOf<f64>(amax));
  setResult(2, countOf(nonFinite));
}

export function moves(weights: v128, updates: v128, infinity: v128, lowest: v128, shifter: v128): v128 {
  const kept = nearestEven(weights, octaveOf<f64>(weights, infinity, lowest), shifter);
  const sums = f64x2.add(kept, updates);
  return f64x2.ne(nearestEven(sums, octaveOf<f64>(sums, infinity, lowest), shifter), kept);
}

/** The weights that move, for rounding to nearest-even far from overflow. */
export function countApplied(count: usize, fractionBits: i32, minNormal: f64): f64 {
  const infinity = constant(Infinity);
  const lowest = constant(minNormal);
  const shifter = shifterFor(fractionBits);
  let applied = i64x2.splat(0);
  for (let at: usize = 0; at < 8 * count; at += 16) {
    const moved = inline.always(moves(v128.load(at, FIRST), v128.load(at, SECOND), infinity, lowest, shifter));
    applied = i64x2.sub(applied, moved);
  }
  return countOf(applied);
}

/** In the order of ROUNDINGS. */
const NEAREST_EVEN = 0;
const NEAREST_AWAY = 1;
/** Adding a whole half would carry the float64 just below a half up to 1. */
const UNDER_HALF = 0.49999999999999994;

function roundAny(values: v128, octaves: v128, stepPerOctave: v128, rounding: i32, flushBelow: v128): v128 {
  const step = f64x2.mul(octaves, stepPerOctave);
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
  const zero = constant(0);
  const infinity = constant(Infinity);
  const unsigned = unsignedBits<f64>();
  const lowest = constant(minNormal);
  const highest = constant(largest);
  const stepPerOctave = constant(1 / ((1 << fractionBits) as f64));
  const flushBelow = constant(ftz ? minNormal : 0);
  let applied = zero;
  let overflows = zero;
  for (let at: usize = 0; at < 8 * count; at += 16) {
    const weights = v128.load(at, FIRST);
    const updates = v128.load(at, SECOND);
    const kept = inline.always(
      roundAny(weights, octaveOf<f64>(weights, infinity, lowest), stepPerOctave, rounding, flushBelow),
    );
    const sums = f64x2.add(kept, updates);
    const next = inline.always(
      roundAny(sums, octaveOf<f64>(sums, infinity, lowest), stepPerOctave, rounding, flushBelow),
    );
    const inRange = v128.and(f64x2.le(v128.and(kept, unsigned), highest), f64x2.le(v128.and(next, unsigned), highest));
    applied = i64x2.sub(applied, v128.and(f64x2.ne(next, kept), inRange));
    overflows = i64x2.sub(overflows, v128.andnot(f64x2.ne(updates, zero), inRange));
  }
  setResult(0, countOf(applied));
  setResult(1, countOf(overflows));
}
