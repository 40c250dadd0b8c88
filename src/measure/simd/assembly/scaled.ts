// A scaled cast over a prepared block of float32 lanes. The errors need the scales only roughly. The counts must be
// those of dividing in float64, so each run gets the format's edges as float32 magnitudes that give the same answer.
import { before, countOf, exponentBits, octaveOf, pinned, raising, roundByAdding, sumOf, unsignedBits } from "./lanes";
import { MAGNITUDES, RECIPROCALS, RUN_LIMITS, RUN_SCALES } from "./layout";
import { BY_AMAX, block, Cast, span } from "./records";
import { runEnd } from "./runs";

/** Lanes hold 2^-40 to 2^56. Under a scale beyond 2^84 they all underflow, and under one below 2^-100 they overflow. */
const LOWEST_SCALE = reinterpret<f64>(((1023 - 100) as u64) << 52);
const HIGHEST_SCALE = reinterpret<f64>(((1023 + 84) as u64) << 52);

// Each is a float32 for every run.
const LIST_BYTES: usize = 4 * 4096 + 192;
const FACTORS = RUN_LIMITS;
const INVERSES = FACTORS + LIST_BYTES;
const NONZERO_ABOVE = INVERSES + LIST_BYTES;
const NORMAL_ABOVE = NONZERO_ABOVE + LIST_BYTES;
const OVERFLOW_ABOVE = NORMAL_ABOVE + LIST_BYTES;

/**
 * For each run, the largest float32 whose quotient is not past the edge. That is the one nearest to edge × scale, or
 * the one below it.
 */
function placeEdge(runs: usize, list: usize, edge: f64): void {
  const edges = pinned(f64x2.splat(abs(edge)));
  const pastAbove = pinned(edge < 0 ? i64x2.sub(edges, i64x2.splat(1)) : edges);
  for (let at: usize = 0; at < 4 * runs; at += 8) {
    const scales = v128.load(2 * at, RUN_SCALES);
    const nearest = f32x4.demote_f64x2_zero(f64x2.mul(edges, scales));
    const isPast = f64x2.gt(f64x2.div(f64x2.promote_low_f32x4(nearest), scales), pastAbove);
    v128.store64_lane(list + at, i32x4.add(nearest, v128.shuffle<u32>(isPast, isPast, 0, 2, 0, 2)), 0);
  }
}

/** Moves the runs' scales to where the lanes are, which is `shift` times their own size. */
function shiftScales(runs: usize, shift: f64): void {
  const shifts = pinned(f64x2.splat(shift));
  const lowest = pinned(f64x2.splat(LOWEST_SCALE));
  const highest = pinned(f64x2.splat(HIGHEST_SCALE));
  const ones = pinned(f32x4.splat(1));
  for (let at: usize = 0; at < 4 * runs; at += 8) {
    const shifted = f64x2.mul(v128.load(2 * at, RUN_SCALES), shifts);
    const scales = f64x2.pmin(f64x2.pmax(shifted, lowest), highest);
    const singles = f32x4.demote_f64x2_zero(scales);
    v128.store(2 * at, scales, RUN_SCALES);
    v128.store64_lane(at, singles, 0, FACTORS);
    v128.store64_lane(at, f32x4.div(ones, singles), 0, INVERSES);
  }
}

/** The magnitudes at `at`, as far as they are in the run. */
function inRun(at: usize, end: usize): v128 {
  const magnitudes = v128.load(at, MAGNITUDES);
  return at + 16 > end ? before(end - at, magnitudes) : magnitudes;
}

function countRuns(cast: Cast, runs: usize): void {
  let nonzero = i32x4.splat(0);
  let normal = nonzero;
  let overflowing = nonzero;
  let at: usize = 0;
  for (let run: usize = 0; run < runs; run++) {
    const end = runEnd(run) * 4;
    const nonzeroAbove = v128.load32_splat(4 * run, NONZERO_ABOVE);
    const normalAbove = v128.load32_splat(4 * run, NORMAL_ABOVE);
    const overflowAbove = v128.load32_splat(4 * run, OVERFLOW_ABOVE);
    do {
      const magnitude = inline.always(inRun(at, end));
      nonzero = i32x4.sub(nonzero, i32x4.gt_s(magnitude, nonzeroAbove));
      normal = i32x4.sub(normal, i32x4.gt_s(magnitude, normalAbove));
      overflowing = i32x4.sub(overflowing, i32x4.gt_s(magnitude, overflowAbove));
      at += 16;
    } while (at < end);
    at = end;
  }
  cast.addCounts(block.nonzero, countOf(nonzero), countOf(normal));
  cast.overflow += countOf(overflowing);
}

/** A scale that is rounded to float32 moves each result by 2^-23. That is 6e-5 of an error of this size. */
const LEAST_ERROR: f64 = 1 / 512.0;

/** Apart from the counts, because one loop for both would not fit in the registers. */
function sumErrors(cast: Cast, runs: usize): bool {
  const exponent = exponentBits<f32>();
  const lowestOctave = pinned(f32x4.splat(cast.lowestOctave as f32));
  const ceiling = pinned(f32x4.splat(cast.largest as f32));
  const raise = raising<f32>(cast.fractionBits as i32);
  const unsigned = unsignedBits<f32>();
  let squares = f32x4.splat(0);
  let flushedSquares = squares;
  let relativeSum = squares;
  let relativeMax = squares;
  let at: usize = 0;
  for (let run: usize = 0; run < runs; run++) {
    const end = runEnd(run) * 4;
    do {
      const magnitude = inline.always(inRun(at, end));
      const element = i32x4.min_s(f32x4.mul(magnitude, v128.load32_splat(4 * run, INVERSES)), ceiling);
      const octave = inline.always(octaveOf<f32>(element, exponent, lowestOctave));
      const result = f32x4.mul(
        inline.always(roundByAdding<f32>(element, octave, raise)),
        v128.load32_splat(4 * run, FACTORS),
      );
      const error = v128.and(f32x4.sub(result, magnitude), unsigned);
      const isNormal = i32x4.gt_s(magnitude, v128.load32_splat(4 * run, NORMAL_ABOVE));
      const flushedError = i32x4.max_s(error, v128.andnot(magnitude, isNormal));
      flushedSquares = f32x4.add(flushedSquares, f32x4.mul(flushedError, flushedError));
      squares = f32x4.add(squares, f32x4.mul(error, error));
      const relative = f32x4.mul(error, v128.load(at, RECIPROCALS));
      relativeSum = f32x4.add(relativeSum, relative);
      relativeMax = i32x4.max_s(relativeMax, relative);
      at += 16;
    } while (at < end);
    at = end;
  }
  const isSlight =
    sumOf<f32>(squares) < block.squares * LEAST_ERROR * LEAST_ERROR ||
    sumOf<f32>(relativeSum) < block.nonzero * LEAST_ERROR;
  if (isSlight && cast.scaleRule === BY_AMAX) return false;
  cast.addErrors<f32>(squares, flushedSquares, relativeSum, relativeMax, block.factor);
  return true;
}

/**
 * For rounding to nearest without flushing. It uses up the runs' scales. It counts nothing, and gives false, if the
 * errors are too small to trust in these lanes.
 */
export function castRuns(place: usize, runs: usize): bool {
  const cast = Cast.at(place);
  shiftScales(runs, block.factor / span.lossScale);
  placeEdge(runs, NONZERO_ABOVE, cast.nonzeroEdge);
  placeEdge(runs, NORMAL_ABOVE, cast.normalEdge);
  placeEdge(runs, OVERFLOW_ABOVE, cast.overflowEdge);
  if (!sumErrors(cast, runs)) return false;
  countRuns(cast, runs);
  return true;
}
