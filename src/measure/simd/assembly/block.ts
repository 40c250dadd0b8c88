// The passes over a block that do not depend on any cast.
import { countOctave, countPattern } from "./counts";
import {
  addBits,
  countOf,
  countTrue,
  exceeds,
  isSingle,
  justBelow,
  larger,
  largestOf,
  pinned,
  setResult,
  smallestOf,
  splat,
  splatBits,
  sumOf,
  unsignedBits,
} from "./lanes";
import { MAGNITUDES, RECIPROCALS } from "./layout";
import { block, span } from "./records";

/** Two vectors. Blocks are padded with zeros to a multiple of this, so no loop needs a tail. */
const TURN_BYTES: usize = 32;

function lower<F>(floor: v128, bits: v128): v128 {
  return isSingle<F>() ? i32x4.min_u(floor, bits) : f64x2.pmin(floor, bits);
}

/** Copies the magnitudes, and gives the largest, which is NaN if any is. Result: the smallest that is not zero. */
export function survey<F>(from: usize, bytes: usize): f64 {
  const unsigned = unsignedBits<F>();
  // One less than a zero's bits is a NaN, or the largest unsigned integer: neither is ever the minimum.
  const minusOne = pinned(splatBits<F>(-1));
  let amax = splat<F>(0);
  let floor = justBelow<F>(splat<F>(Infinity));
  let nans = amax;
  const whole = bytes & ~(TURN_BYTES - 1);
  memory.fill(MAGNITUDES + whole, 0, TURN_BYTES);
  memory.copy(MAGNITUDES + whole, from + whole, bytes - whole);
  for (let at: usize = 0; at <= whole; at += TURN_BYTES) {
    const source = select<usize>(from, MAGNITUDES, at < whole) + at;
    const first = v128.and(v128.load(source), unsigned);
    const second = v128.and(v128.load(source, 16), unsigned);
    v128.store(at, first, MAGNITUDES);
    v128.store(at, second, MAGNITUDES + 16);
    amax = inline.always(larger<F>(inline.always(larger<F>(amax, first)), second));
    floor = inline.always(lower<F>(floor, inline.always(addBits<F>(first, minusOne))));
    floor = inline.always(lower<F>(floor, inline.always(addBits<F>(second, minusOne))));
    if (!isSingle<F>()) nans = v128.or(nans, v128.or(f64x2.ne(first, first), f64x2.ne(second, second)));
  }
  block.bytes = bytes;
  block.minAbs = smallestOf<F>(addBits<F>(floor, splatBits<F>(1)));
  block.maxAbs = v128.any_true(nans) ? NaN : largestOf<F>(amax);
  setResult(0, block.minAbs);
  return block.maxAbs;
}

function countOctaves<F>(): void {
  const bytes = block.bytes;
  for (let at: usize = 0; at < bytes; at += sizeof<F>()) {
    inline.always(countOctave<F>(load<F>(at, MAGNITUDES), 1));
  }
}

/** Multiplies the magnitudes at `at`, takes their reciprocals, and gives their squares. */
function prepareVector<F>(at: usize, stored: v128, isNonzero: v128, factors: v128, ones: v128): v128 {
  const magnitude = v128.mul<F>(stored, factors);
  v128.store(at, magnitude, MAGNITUDES);
  v128.store(at, v128.and(v128.div<F>(ones, magnitude), isNonzero), RECIPROCALS);
  return v128.mul<F>(magnitude, magnitude);
}

/**
 * Multiplies the magnitudes and takes their reciprocals.
 *
 * Dividing leaves most of the processor idle, so with `countsPairs` float32's octaves are counted meanwhile, in half the
 * increments: keys are bytes, and two neighbours count as one 16-bit pattern.
 */
function prepare<F>(factor: f64, countsPairs: bool): void {
  const bytes = block.bytes;
  const factors = pinned(splat<F>(factor));
  const ones = pinned(splat<F>(1));
  const zeros = pinned(splat<F>(0));
  const minusOne = pinned(i32x4.splat(-1));
  let squares = zeros;
  let nonzero = zeros;
  for (let at: usize = 0; at < bytes; at += TURN_BYTES) {
    const first = v128.load(at, MAGNITUDES);
    const second = v128.load(at, MAGNITUDES + 16);
    const firstIsNonzero = inline.always(exceeds<F>(first, zeros));
    const secondIsNonzero = inline.always(exceeds<F>(second, zeros));
    const firstSquares = inline.always(prepareVector<F>(at, first, firstIsNonzero, factors, ones));
    const secondSquares = inline.always(prepareVector<F>(at + 16, second, secondIsNonzero, factors, ones));
    squares = v128.add<F>(squares, v128.add<F>(firstSquares, secondSquares));
    nonzero = inline.always(countTrue<F>(nonzero, inline.always(addBits<F>(firstIsNonzero, secondIsNonzero))));
    if (!isSingle<F>() || !countsPairs) continue;
    const keys = i16x8.narrow_i32x4_u(
      i32x4.shr_u(i32x4.add(first, minusOne), 23),
      i32x4.shr_u(i32x4.add(second, minusOne), 23),
    );
    const pairs = i64x2.extract_lane(i8x16.narrow_i16x8_u(keys, keys), 0) as u64;
    inline.always(countPattern(((pairs as u32) & 0xffff) as usize));
    inline.always(countPattern(((pairs as u32) >>> 16) as usize));
    inline.always(countPattern((((pairs >>> 32) as u32) & 0xffff) as usize));
    inline.always(countPattern((pairs >>> 48) as usize));
  }
  // A run that is not aligned reads up to a vector too far, and a NaN from an earlier block would survive its mask.
  v128.store(bytes, zeros, RECIPROCALS);
  block.factor = factor;
  block.squares = sumOf<F>(squares);
  block.nonzero = countOf(nonzero);
}

function tallyBlock(): void {
  span.minAbs = min(span.minAbs, block.minAbs);
  span.maxAbs = max(span.maxAbs, block.maxAbs);
  span.energy += block.squares / (block.factor * block.factor);
  span.nonzero += block.nonzero;
}

/** In float32 lanes a block's top octave is moved to 2^55. Sums of squares then neither overflow nor lose a term. */
const SINGLE_TOP = reinterpret<f64>(((1023 + 55) as u64) << 52);
const SINGLE_FLOOR = reinterpret<f64>(((1023 - 40) as u64) << 52);
const MOST_FACTOR = reinterpret<f64>(((1023 + 127) as u64) << 52);

/** Prepares and tallies a surveyed block that is not all zeros, or gives false if float32 lanes cannot hold its range. */
export function prepareSingles(countsPairs: bool): bool {
  const topOctave = reinterpret<f64>(reinterpret<u64>(block.maxAbs) & reinterpret<u64>(Infinity));
  const factor = min(SINGLE_TOP / topOctave, MOST_FACTOR);
  const isInRange = block.maxAbs < Infinity && block.minAbs * factor >= SINGLE_FLOOR;
  if (!isInRange || block.minAbs < f32.MIN_NORMAL_VALUE) return false;
  if (!countsPairs) countOctaves<f32>();
  prepare<f32>(factor, countsPairs);
  tallyBlock();
  return true;
}

/** Float64 lanes hold the loss-scaled magnitudes themselves. */
export function prepareDoubles(isTallied: bool): void {
  if (!isTallied) countOctaves<f64>();
  prepare<f64>(span.lossScale, false);
  if (!isTallied) tallyBlock();
}
