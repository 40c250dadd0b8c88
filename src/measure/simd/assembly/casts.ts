// One cast over a prepared block, in three loops from the fastest to the most general.
// A tie is as far from one neighbour as from the other, so the errors need not know which way it goes.
// The counts, which must, come from comparing each magnitude with the format's edges.
import {
  addBits,
  countOf,
  countTrue,
  exceeds,
  exponentBits,
  fractionBitsOf,
  justBelow,
  larger,
  octaveOf,
  pinned,
  raising,
  roundByAdding,
  setErrors,
  setResult,
  splat,
  splatBits,
  unsignedBits,
} from "./lanes";
import { MAGNITUDES, RECIPROCALS, SCALES } from "./layout";

/** What a magnitude must exceed to be past an edge. A negative edge says that the edge itself is past it. */
function threshold<F>(edge: f64): v128 {
  return edge < 0 ? justBelow<F>(splat<F>(-edge)) : splat<F>(edge);
}

/**
 * For magnitudes in the format's normal range. Adding half a step and clearing the dropped bits rounds;
 * a carry runs into the exponent, which is right too:
 *
 *   eeeeeeee kkkkkkkkkk ddddddddddddd
 * + 00000000 0000000000 1000000000000
 * & 11111111 1111111111 0000000000000
 */
export function castNormal<F>(bytes: usize, fractionBits: i32, towardZero: bool): void {
  const step = (1 as i64) << (fractionBitsOf<F>() - fractionBits);
  const half = pinned(splatBits<F>(towardZero ? 0 : step >> 1));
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
  setErrors<F>(squares, squares, relativeSum, relativeMax);
}

/** For rounding to nearest with subnormals, but no overflow. */
export function castSmall<F>(bytes: usize, fractionBits: i32, minNormal: f64, nonzeroEdge: f64, normalEdge: f64): void {
  const exponent = exponentBits<F>();
  const lowestOctave = pinned(splat<F>(minNormal));
  const raise = raising<F>(fractionBits);
  const nonzeroAbove = pinned(threshold<F>(nonzeroEdge));
  const normalAbove = pinned(threshold<F>(normalEdge));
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
  setErrors<F>(squares, flushedSquares, relativeSum, relativeMax);
  setResult(4, countOf(nonzero));
  setResult(5, countOf(normal));
}

/** For anything: overflow, which is clamped here, rounding toward zero, flushing, and a scale for each value. */
export function castAny<F>(
  bytes: usize,
  fractionBits: i32,
  minNormal: f64,
  nonzeroEdge: f64,
  normalEdge: f64,
  overflowEdge: f64,
  largest: f64,
  towardZero: bool,
  ftz: bool,
  hasScales: bool,
): void {
  // Scales are float64, so the loop for float32 is compiled without them.
  const scaled = sizeof<F>() === 8 && hasScales;
  const exponent = exponentBits<F>();
  const lowestOctave = pinned(splat<F>(minNormal));
  const raise = raising<F>(fractionBits);
  const stepOfOne = pinned(splat<F>(1 / ((1 << fractionBits) as f64)));
  const nonzeroAbove = pinned(threshold<F>(nonzeroEdge));
  const normalAbove = pinned(threshold<F>(normalEdge));
  const overflowAbove = pinned(threshold<F>(overflowEdge));
  const ceiling = pinned(splat<F>(largest));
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
  setErrors<F>(squares, flushedSquares, relativeSum, relativeMax);
  setResult(4, countOf(nonzero));
  setResult(5, countOf(normal));
  setResult(6, countOf(overflowing));
}
