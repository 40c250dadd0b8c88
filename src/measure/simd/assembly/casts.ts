// One cast over a prepared block, in three loops from the fastest to the most general.
// A tie is as far from one neighbour as from the other, so the errors need not know which way it goes.
// The counts, which must, come from comparing each magnitude with the format's edges.
import { prepareSingles, survey } from "./block";
import {
  addBits,
  countOf,
  countTrue,
  exceeds,
  exponentBits,
  fractionBitsOf,
  isSingle,
  justBelow,
  larger,
  octaveOf,
  pinned,
  raising,
  roundByAdding,
  splat,
  splatBits,
  unsignedBits,
} from "./lanes";
import { BLOCK_LENGTH, MAGNITUDES, RECIPROCALS, SCALES } from "./layout";
import { block, Cast, span, TOWARD_ZERO, UNSCALED } from "./records";

/** Float32 lanes hold magnitudes well inside this range, so a limit beyond it may as well be at it. */
const LOWEST_LIMIT = reinterpret<f64>(((1023 - 60) as u64) << 52);
const HIGHEST_LIMIT = reinterpret<f64>(((1023 + 80) as u64) << 52);

/** A lane holds a loss-scaled magnitude times a power of two, so the format's range must move by as much. */
function inLanes<F>(limit: f64): v128 {
  if (!isSingle<F>()) return pinned(splat<F>(limit));
  return pinned(splat<F>(min(max(limit * (block.factor / span.lossScale), LOWEST_LIMIT), HIGHEST_LIMIT)));
}

/** What a magnitude must exceed to be past an edge. */
function threshold<F>(edge: f64): v128 {
  return pinned(edge < 0 ? justBelow<F>(inLanes<F>(-edge)) : inLanes<F>(edge));
}

/**
 * For magnitudes in the format's normal range. Adding half a step and clearing the dropped bits rounds;
 * a carry runs into the exponent, which is right too:
 *
 *   eeeeeeee kkkkkkkkkk ddddddddddddd
 * + 00000000 0000000000 1000000000000
 * & 11111111 1111111111 0000000000000
 */
function castNormal<F>(cast: Cast, bytes: usize): void {
  const step = (1 as i64) << (fractionBitsOf<F>() - (cast.fractionBits as i32));
  const half = pinned(splatBits<F>(cast.rounding === TOWARD_ZERO ? 0 : step >> 1));
  const kept = pinned(splatBits<F>(-step));
  const unsigned = unsignedBits<F>();
  let squares = splat<F>(0);
  let relativeSum = squares;
  let relativeMax = squares;
  for (let at: usize = 0; at < bytes; at += 16) {
    const magnitude = v128.load(at, MAGNITUDES);
    const error = v128.and(
      v128.sub<F>(v128.and(inline.always(addBits<F>(magnitude, half)), kept), magnitude),
      unsigned,
    );
    const relative = v128.mul<F>(error, v128.load(at, RECIPROCALS));
    squares = v128.add<F>(squares, v128.mul<F>(error, error));
    relativeSum = v128.add<F>(relativeSum, relative);
    relativeMax = inline.always(larger<F>(relativeMax, relative));
  }
  cast.addErrors<F>(squares, squares, relativeSum, relativeMax, block.factor);
}

/** For rounding to nearest with subnormals, but no overflow. */
function castSmall<F>(cast: Cast, bytes: usize): void {
  const exponent = exponentBits<F>();
  const lowestOctave = inLanes<F>(cast.lowestOctave);
  const raise = raising<F>(cast.fractionBits as i32);
  const nonzeroAbove = threshold<F>(cast.nonzeroEdge);
  const normalAbove = threshold<F>(cast.normalEdge);
  const unsigned = unsignedBits<F>();
  let squares = splat<F>(0);
  let flushedSquares = squares;
  let relativeSum = squares;
  let relativeMax = squares;
  let nonzero = squares;
  let normal = squares;
  for (let at: usize = 0; at < bytes; at += 16) {
    const magnitude = v128.load(at, MAGNITUDES);
    const octave = inline.always(octaveOf<F>(magnitude, exponent, lowestOctave));
    const error = v128.and(v128.sub<F>(inline.always(roundByAdding<F>(magnitude, octave, raise)), magnitude), unsigned);
    const isNormal = inline.always(exceeds<F>(magnitude, normalAbove));
    normal = inline.always(countTrue<F>(normal, isNormal));
    const flushedError = inline.always(larger<F>(error, v128.andnot(magnitude, isNormal)));
    flushedSquares = v128.add<F>(flushedSquares, v128.mul<F>(flushedError, flushedError));
    nonzero = inline.always(countTrue<F>(nonzero, inline.always(exceeds<F>(magnitude, nonzeroAbove))));
    squares = v128.add<F>(squares, v128.mul<F>(error, error));
    const relative = v128.mul<F>(error, v128.load(at, RECIPROCALS));
    relativeSum = v128.add<F>(relativeSum, relative);
    relativeMax = inline.always(larger<F>(relativeMax, relative));
  }
  cast.addErrors<F>(squares, flushedSquares, relativeSum, relativeMax, block.factor);
  cast.addCounts(block.nonzero, countOf(nonzero), countOf(normal));
}

/** For anything: overflow, which is clamped here, rounding toward zero, flushing, and a scale for each value. */
function castAny<F>(cast: Cast, bytes: usize): void {
  // Scales are float64, so the loop for float32 is compiled without them.
  const scaled = !isSingle<F>() && cast.scaleRule !== UNSCALED;
  const towardZero = cast.rounding === TOWARD_ZERO;
  const ftz = cast.ftz !== 0;
  const exponent = exponentBits<F>();
  const lowestOctave = inLanes<F>(cast.lowestOctave);
  const raise = raising<F>(cast.fractionBits as i32);
  const stepOfOne = pinned(splat<F>(1 / ((1 << (cast.fractionBits as i32)) as f64)));
  const nonzeroAbove = threshold<F>(cast.nonzeroEdge);
  const normalAbove = threshold<F>(cast.normalEdge);
  const overflowAbove = threshold<F>(cast.overflowEdge);
  const ceiling = inLanes<F>(cast.largest);
  const unsigned = unsignedBits<F>();
  let squares = splat<F>(0);
  let flushedSquares = squares;
  let relativeSum = squares;
  let relativeMax = squares;
  let nonzero = squares;
  let normal = squares;
  let overflowing = squares;
  for (let at: usize = 0; at < bytes; at += 16) {
    const magnitude = v128.load(at, MAGNITUDES);
    const element = scaled ? v128.div<F>(magnitude, v128.load(at, SCALES)) : magnitude;
    const octave = inline.always(octaveOf<F>(element, exponent, lowestOctave));
    let result = inline.always(roundByAdding<F>(element, octave, raise));
    if (towardZero) {
      const wentUp = inline.always(exceeds<F>(result, element));
      result = v128.sub<F>(result, v128.and(v128.mul<F>(octave, stepOfOne), wentUp));
    }
    result = v128.pmin<F>(result, ceiling);
    if (scaled) result = v128.mul<F>(result, v128.load(at, SCALES));
    const isNormal = inline.always(exceeds<F>(element, normalAbove));
    const flushedError = v128.and(v128.sub<F>(v128.and(result, isNormal), magnitude), unsigned);
    const error = ftz ? flushedError : v128.and(v128.sub<F>(result, magnitude), unsigned);
    const relative = v128.mul<F>(error, v128.load(at, RECIPROCALS));
    normal = inline.always(countTrue<F>(normal, isNormal));
    nonzero = inline.always(countTrue<F>(nonzero, inline.always(exceeds<F>(element, nonzeroAbove))));
    overflowing = inline.always(countTrue<F>(overflowing, inline.always(exceeds<F>(element, overflowAbove))));
    squares = v128.add<F>(squares, v128.mul<F>(error, error));
    flushedSquares = v128.add<F>(flushedSquares, v128.mul<F>(flushedError, flushedError));
    relativeSum = v128.add<F>(relativeSum, relative);
    relativeMax = inline.always(larger<F>(relativeMax, relative));
  }
  cast.addErrors<F>(squares, flushedSquares, relativeSum, relativeMax, block.factor);
  cast.addCounts(block.nonzero, countOf(nonzero), countOf(normal));
  cast.overflow += countOf(overflowing);
}

/** Takes the fastest loop that the block's range allows. A scaled cast must be in float64 lanes, its scales spread. */
export function castBlock<F>(place: usize): void {
  const cast = Cast.at(place);
  const isInRange = cast.scaleRule === UNSCALED && block.maxAbs * span.lossScale <= cast.largest;
  if (isInRange && block.minAbs * span.lossScale >= cast.minNormal) castNormal<F>(cast, block.bytes);
  else if (isInRange && cast.rounding !== TOWARD_ZERO && !cast.ftz) castSmall<F>(cast, block.bytes);
  else castAny<F>(cast, block.bytes);
}

/**
 * The common case, many blocks at a call: float32 under unscaled casts. It stops at a block that does not suit float32
 * lanes, and gives the bytes before it. JavaScript could drive this, but each thread would spend 50 ms on compiling it.
 */
export function measurePlainBlocks(from: usize, bytes: usize, casts: usize, countsPairs: bool): usize {
  for (let done: usize = 0; done < bytes; done += 4 * BLOCK_LENGTH) {
    if (survey<f32>(from + done, min(bytes - done, 4 * BLOCK_LENGTH)) === 0) continue;
    if (!prepareSingles(countsPairs)) return done;
    for (let place: usize = 0; place < casts; place++) castBlock<f32>(place);
  }
  return bytes;
}
