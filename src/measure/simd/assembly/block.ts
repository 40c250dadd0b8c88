// The passes over a block that do not depend on any cast.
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
import { KEYS, MAGNITUDES, OCTAVES, PATTERNS, RECIPROCALS } from "./layout";

/** Blocks are padded with zeros to a multiple of this, so no loop needs a tail. */
const PADDING: usize = 64;

/** Copies the magnitudes. Gives the smallest that is not zero, and the largest, which is NaN if any is. */
export function survey<F>(from: usize, bytes: usize): void {
  const unsigned = unsignedBits<F>();
  const whole = bytes & ~15;
  memory.fill(MAGNITUDES + whole, 0, PADDING + 16);
  memory.copy(MAGNITUDES + whole, from + whole, bytes - whole);
  const last = v128.and(v128.load(MAGNITUDES + whole), unsigned);
  v128.store(MAGNITUDES + whole, last);

  // One less than a zero's bits is a NaN, or the largest unsigned integer: neither is ever the minimum.
  const minusOne = pinned(splatBits<F>(-1));
  let peak = last;
  let floor = v128.pmin<F>(justBelow<F>(splat<F>(Infinity)), addBits<F>(last, minusOne));
  let nans = v128.ne<F>(last, last);
  for (let at: usize = 0; at < whole; at += 16) {
    const magnitude = v128.and(v128.load(from + at), unsigned);
    v128.store(at, magnitude, MAGNITUDES);
    peak = inline.always(larger<F>(peak, magnitude));
    const lowered = inline.always(addBits<F>(magnitude, minusOne));
    if (isSingle<F>()) floor = i32x4.min_u(floor, lowered);
    else {
      floor = f64x2.pmin(floor, lowered);
      nans = v128.or(nans, f64x2.ne(magnitude, magnitude));
    }
  }
  setResult(0, smallestOf<F>(addBits<F>(floor, splatBits<F>(1))));
  setResult(1, v128.any_true(nans) ? NaN : largestOf<F>(peak));
}

function increment(table: usize, index: usize): void {
  store<u32>(table + (index << 2), load<u32>(table + (index << 2)) + 1);
}

/** Counts 16-bit patterns. */
export function countPatterns(from: usize, bytes: usize): void {
  const end = from + bytes;
  let at = from;
  for (; at + 16 <= end; at += 16) {
    inline.always(countPattern(load<u16>(at, 0)));
    inline.always(countPattern(load<u16>(at, 2)));
    inline.always(countPattern(load<u16>(at, 4)));
    inline.always(countPattern(load<u16>(at, 6)));
    inline.always(countPattern(load<u16>(at, 8)));
    inline.always(countPattern(load<u16>(at, 10)));
    inline.always(countPattern(load<u16>(at, 12)));
    inline.always(countPattern(load<u16>(at, 14)));
  }
  for (; at + 2 <= end; at += 2) countPattern(load<u16>(at));
}

function countPattern(pattern: usize): void {
  store<u32>(pattern << 2, load<u32>(pattern << 2, PATTERNS) + 1, PATTERNS);
}

/**
 * A magnitude's key is the exponent field of its bits less one, which puts a power of two with the octave below it.
 * Float32's keys are moved to where float64's are.
 */
export function countOctaves<F>(bytes: usize): void {
  for (let at: usize = 0; at < bytes; at += sizeof<F>()) {
    const key = isSingle<F>()
      ? ((load<u32>(at, MAGNITUDES) - 1) >> 23) + 1023 - 127
      : (((load<u64>(at, MAGNITUDES) - 1) >> 52) as u32);
    inline.always(increment(OCTAVES, key));
  }
}

function keysAt(at: usize, minusOne: v128): v128 {
  return i32x4.shr_u(i32x4.add(v128.load(at, MAGNITUDES), minusOne), 23);
}

/** The same for float32 with half the increments: keys are bytes, and two neighbours count as one 16-bit pattern. */
export function countOctavePairs(bytes: usize): void {
  const minusOne = pinned(i32x4.splat(-1));
  let at: usize = 0;
  for (; at < bytes; at += PADDING) {
    const low = i16x8.narrow_i32x4_u(inline.always(keysAt(at, minusOne)), inline.always(keysAt(at + 16, minusOne)));
    const high = i16x8.narrow_i32x4_u(
      inline.always(keysAt(at + 32, minusOne)),
      inline.always(keysAt(at + 48, minusOne)),
    );
    v128.store(at >> 2, i8x16.narrow_i16x8_u(low, high), KEYS);
  }
  countPatterns(KEYS, at >> 2);
}

/** Multiplies the magnitudes and takes their reciprocals. Gives the sum of their squares, and how many are not zero. */
export function prepare<F>(bytes: usize, factor: f64): void {
  const factors = pinned(splat<F>(factor));
  const ones = pinned(splat<F>(1));
  const zeros = pinned(splat<F>(0));
  let squares = zeros;
  let nonzero = zeros;
  for (let at: usize = 0; at < bytes; at += 16) {
    const magnitude = v128.mul<F>(v128.load(at, MAGNITUDES), factors);
    const isNonzero = inline.always(exceeds<F>(magnitude, zeros));
    v128.store(at, magnitude, MAGNITUDES);
    v128.store(at, v128.and(v128.div<F>(ones, magnitude), isNonzero), RECIPROCALS);
    squares = v128.add<F>(squares, v128.mul<F>(magnitude, magnitude));
    nonzero = inline.always(countTrue<F>(nonzero, isNonzero));
  }
  setResult(0, sumOf<F>(squares));
  setResult(1, countOf(nonzero));
}
