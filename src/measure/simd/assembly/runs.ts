// A block's runs, the stretches of it that share a scale: where they end, their amaxes and their scales.
import { before, exponentBits, isSingle, octaveOf, pinned, raising, roundByAdding, unsignedBits } from "./lanes";
import { RUN_AMAXES, RUN_ENDS, RUN_SCALES, SCALES } from "./layout";
import { BY_AMAX, Cast, OCTAVE_UP, span, TOWARD_ZERO } from "./records";

/** The range of E8M0, in which MX scales are stored: 2^-127 and 2^127. */
const LOWEST_MX_SCALE = reinterpret<f64>(((1023 - 127) as u64) << 52);
const HIGHEST_MX_SCALE = reinterpret<f64>(((1023 + 127) as u64) << 52);

/** Counted in values. */
export function runEnd(run: usize): usize {
  return load<u32>(4 * run, RUN_ENDS);
}

/** Cuts `count` values into runs of `width` within each row, and gives how many. The first row and run may have begun. */
export function layRuns(count: usize, rowLength: usize, width: usize, firstRowEnd: usize, firstRunEnd: usize): usize {
  let runs: usize = 0;
  let rowEnd = firstRowEnd;
  for (let end = min(firstRunEnd, rowEnd); end < count; end = min(end + width, rowEnd)) {
    store<u32>(4 * runs++, end as u32, RUN_ENDS);
    if (end === rowEnd) rowEnd += rowLength;
  }
  store<u32>(4 * runs, count as u32, RUN_ENDS);
  return runs + 1;
}

/**
 * `carry` is one in float32's exponent field. Adding it carries Inf and NaN into the sign bit, so that as integers they
 * are never the larger.
 */
function raiseAmaxes<F>(amaxes: v128, values: v128, unsigned: v128, carry: v128): v128 {
  const magnitudes = v128.and(values, unsigned);
  if (isSingle<F>()) return i32x4.max_s(amaxes, i32x4.add(magnitudes, carry));
  return f64x2.pmax(amaxes, v128.and(magnitudes, f64x2.lt(magnitudes, f64x2.splat(Infinity))));
}

function amaxOfLanes<F>(amaxes: v128, carry: v128): f64 {
  const swapped = v128.shuffle<u64>(amaxes, amaxes, 1, 0);
  if (!isSingle<F>()) return f64x2.extract_lane(f64x2.pmax(amaxes, swapped), 0);
  const pairs = i32x4.max_s(amaxes, swapped);
  const all = i32x4.max_s(pairs, v128.shuffle<u32>(pairs, pairs, 1, 0, 3, 2));
  return f64x2.extract_lane(f64x2.promote_low_f32x4(i32x4.sub(all, carry)), 0);
}

/** Finds each run's largest finite magnitude. */
export function findRunAmaxes<F>(from: usize, runs: usize): void {
  const unsigned = unsignedBits<F>();
  const carry = pinned(i32x4.splat(isSingle<F>() ? 1 << 23 : 0));
  let at = from;
  for (let run: usize = 0; run < runs; run++) {
    const end = from + runEnd(run) * sizeof<F>();
    let amaxes = carry;
    for (; at + 64 <= end; at += 64) {
      amaxes = inline.always(raiseAmaxes<F>(amaxes, v128.load(at, 0), unsigned, carry));
      amaxes = inline.always(raiseAmaxes<F>(amaxes, v128.load(at, 16), unsigned, carry));
      amaxes = inline.always(raiseAmaxes<F>(amaxes, v128.load(at, 32), unsigned, carry));
      amaxes = inline.always(raiseAmaxes<F>(amaxes, v128.load(at, 48), unsigned, carry));
    }
    for (; at < end; at += 16)
      amaxes = inline.always(raiseAmaxes<F>(amaxes, before(min(end - at, 16), v128.load(at)), unsigned, carry));
    store<f64>(8 * run, inline.always(amaxOfLanes<F>(amaxes, carry)), RUN_AMAXES);
    at = end;
  }
}

// The three rules of ../../../numerics/scaling.ts, operation for operation, on two runs at a time.

function amaxesAt(at: usize): v128 {
  return f64x2.pmin(f64x2.mul(v128.load(at, RUN_AMAXES), f64x2.splat(span.lossScale)), f64x2.splat(f64.MAX_VALUE));
}

function clamped(values: v128, low: f64, high: f64): v128 {
  return f64x2.pmin(f64x2.pmax(values, f64x2.splat(low)), f64x2.splat(high));
}

function setScales(at: usize, amaxes: v128, scales: v128): void {
  const isEmpty = f64x2.eq(amaxes, f64x2.splat(0));
  v128.store(at, v128.bitselect(f64x2.splat(1), f64x2.pmax(scales, f64x2.splat(f64.MIN_VALUE)), isEmpty), RUN_SCALES);
}

function scaleByAmax(cast: Cast, runs: usize): void {
  const ceiling = pinned(f64x2.splat(cast.largest));
  for (let at: usize = 0; at < 8 * runs; at += 16) {
    const amaxes = inline.always(amaxesAt(at));
    let scales = f64x2.div(amaxes, ceiling);
    if (cast.rounding === TOWARD_ZERO) {
      const fallsShort = f64x2.lt(f64x2.div(amaxes, scales), ceiling);
      scales = v128.bitselect(f64x2.mul(scales, f64x2.splat(1 - f64.EPSILON)), scales, fallsShort);
    }
    inline.always(setScales(at, amaxes, scales));
  }
}

function scaleByOctave(cast: Cast, runs: usize): void {
  // The scale doubles if the amax is over this many times it.
  const most = cast.scaleRule === OCTAVE_UP ? cast.largest : Infinity;
  const lowering = pinned(f64x2.splat(1 / cast.topOctave));
  for (let at: usize = 0; at < 8 * runs; at += 16) {
    const amaxes = inline.always(amaxesAt(at));
    const below = f64x2.mul(v128.and(amaxes, f64x2.splat(Infinity)), lowering);
    const scales = f64x2.add(below, v128.and(below, f64x2.gt(amaxes, f64x2.mul(below, f64x2.splat(most)))));
    inline.always(setScales(at, amaxes, inline.always(clamped(scales, LOWEST_MX_SCALE, HIGHEST_MX_SCALE))));
  }
}

function scaleInTwoLevels(cast: Cast, runs: usize): void {
  const largest = cast.largest;
  const lowest = cast.scaleSmallest;
  const highest = cast.scaleLargest;
  const tensorAmax = min(span.tensorAmax * span.lossScale, f64.MAX_VALUE);
  const outer = pinned(f64x2.splat(max(tensorAmax / (highest * largest), f64.MIN_VALUE)));
  const exponent = exponentBits<f64>();
  const lowestOctave = pinned(f64x2.splat(cast.scaleMinNormal));
  const raise = raising<f64>(cast.scaleFractionBits as i32);
  for (let at: usize = 0; at < 8 * runs; at += 16) {
    const amaxes = inline.always(amaxesAt(at));
    const exact = f64x2.div(f64x2.div(amaxes, f64x2.splat(largest)), outer);
    const inner = inline.always(
      roundByAdding<f64>(exact, inline.always(octaveOf<f64>(exact, exponent, lowestOctave)), raise),
    );
    inline.always(setScales(at, amaxes, f64x2.mul(outer, inline.always(clamped(inner, lowest, highest)))));
  }
}

/** Turns the amaxes of the runs into a scaled cast's scales. */
export function scaleRuns(place: usize, runs: usize): void {
  const cast = Cast.at(place);
  if (cast.scaleRule !== BY_AMAX) scaleByOctave(cast, runs);
  else if (cast.scaleLargest > 0) scaleInTwoLevels(cast, runs);
  else scaleByAmax(cast, runs);
}

/** Gives each value its run's scale. A run writes a little over: the next mends that, and the padding lane needs it. */
export function spreadScales(runs: usize): void {
  let index: usize = 0;
  for (let run: usize = 0; run < runs; run++) {
    const end = runEnd(run);
    const scales = v128.load64_splat(8 * run, RUN_SCALES);
    for (; index <= end; index += 2) v128.store(8 * index, scales, SCALES);
    index = end;
  }
}
