// For 16-bit and 8-bit values: count each bit pattern, and then round each distinct one once.
import { isSingle } from "./lanes";
import { OCTAVES, PATTERNS, RUN_ENDS, STORED, TABLE } from "./layout";
import { Cast, NEAREST_EVEN, span, TOWARD_ZERO } from "./records";

function add(at: usize, times: u32): void {
  store<u32>(at, load<u32>(at) + times);
}

/**
 * A magnitude's key is the exponent field of its bits less one, which puts a power of two with the octave below it.
 * Float32's keys are moved to where float64's are.
 */
export function countOctave<F>(magnitude: F, times: u32): void {
  const key = isSingle<F>()
    ? ((reinterpret<u32>(magnitude as f32) - 1) >> 23) + 1023 - 127
    : (((reinterpret<u64>(magnitude as f64) - 1) >> 52) as u32);
  add(OCTAVES + 4 * key, times);
}

export function countPattern(pattern: usize): void {
  store<u32>(pattern << 2, load<u32>(pattern << 2, PATTERNS) + 1, PATTERNS);
}

function countFour(table: usize, patterns: u64, mask: u32): void {
  const low = patterns as u32;
  const high = (patterns >>> 32) as u32;
  inline.always(add(table + 4 * ((low & mask) as usize), 1));
  inline.always(add(table + 4 * (((low >>> 16) & mask) as usize), 1));
  inline.always(add(table + 4 * ((high & mask) as usize), 1));
  inline.always(add(table + 4 * (((high >>> 16) & mask) as usize), 1));
}

/**
 * Counts the 16-bit patterns at `at` in a table. All are loaded before any is counted: cloud machines often keep a load
 * from passing a store whose address is not yet known, and each count would then wait for the one before.
 */
export function countSixteen(table: usize, at: usize, mask: u32): void {
  const first = load<u64>(at);
  const second = load<u64>(at, 8);
  const third = load<u64>(at, 16);
  const fourth = load<u64>(at, 24);
  inline.always(countFour(table, first, mask));
  inline.always(countFour(table, second, mask));
  inline.always(countFour(table, third, mask));
  inline.always(countFour(table, fourth, mask));
}

/** Counts 16-bit patterns, with only the bits of `mask`. */
export function countPatterns(from: usize, bytes: usize, mask: u32): void {
  const end = from + bytes;
  let at = from;
  for (; at + 32 <= end; at += 32) inline.always(countSixteen(PATTERNS, at, mask));
  for (; at + 2 <= end; at += 2) countPattern(load<u16>(at) & mask);
}

function areEightEmpty(at: usize): bool {
  return !v128.any_true(v128.or(v128.load(at), v128.load(at, 16)));
}

/** Adds the count of each pattern to those of its two bytes. */
function foldPairs(table: usize): void {
  for (let first: usize = 0; first < 65536; first += 8) {
    if (inline.always(areEightEmpty(PATTERNS + 4 * first))) continue;
    for (let pattern = first; pattern < first + 8; pattern++) {
      add(table + 4 * (pattern & 0xff), load<u32>(4 * pattern, PATTERNS));
      add(table + 4 * (pattern >> 8), load<u32>(4 * pattern, PATTERNS));
    }
  }
}

export function foldOctavePairs(): void {
  foldPairs(OCTAVES + 4 * (1023 - 127));
}

/** STORED lists so many magnitudes that are not zero, as float32, each with its count. */
let listed: usize = 0;

/** Lists a table's counts, and moves them to the table `into`, if any. A value is in TABLE, or else it is a BF16. */
export function listCounts(table: usize, codes: usize, isTabled: bool, into: usize): void {
  listed = 0;
  for (let first: usize = 0; first < codes; first += 8) {
    if (inline.always(areEightEmpty(table + 4 * first))) continue;
    for (let code = first; code < first + 8; code++) {
      const times = load<u32>(table + 4 * code);
      const magnitude = abs(isTabled ? load<f32>(4 * code, TABLE) : reinterpret<f32>((code as u32) << 16));
      if (times === 0) continue;
      store<u32>(table + 4 * code, 0);
      if (into) add(into + 4 * code, times);
      if (magnitude === 0) continue;
      store<f32>(8 * listed, magnitude, STORED);
      store<u32>(8 * listed++, times, STORED + 4);
    }
  }
}

/** Lists the values that PATTERNS counts, and tallies them. One-byte codes were counted in pairs, but for `oddCode`. */
export function listPatterns(codeBytes: usize, isTabled: bool, oddCode: i32): void {
  if (codeBytes === 2) listCounts(PATTERNS, 65536, isTabled, 0);
  else {
    memory.fill(RUN_ENDS, 0, 4 * 256);
    foldPairs(RUN_ENDS);
    if (oddCode >= 0) add(RUN_ENDS + 4 * oddCode, 1);
    listCounts(RUN_ENDS, 256, true, 0);
  }
  for (let at: usize = 0; at < 8 * listed; at += 8) {
    const magnitude = load<f32>(at, STORED) as f64;
    const times = load<u32>(at, STORED + 4);
    if (magnitude === Infinity) span.inf += times;
    else if (!(magnitude < Infinity)) span.nan += times;
    else {
      span.nonzero += times;
      span.minAbs = min(span.minAbs, magnitude);
      span.maxAbs = max(span.maxAbs, magnitude);
      span.energy += magnitude * magnitude * times;
      countOctave<f64>(magnitude, times);
    }
  }
}

/** Casts the listed values under one scale, operation for operation as `tallyCast` of ../../scalar.ts does. */
export function castListed(place: usize, scale: f64): void {
  const cast = Cast.at(place);
  const stepOfOne = 1 / ((1 << (cast.fractionBits as i32)) as f64);
  for (let at: usize = 0; at < 8 * listed; at += 8) {
    const magnitude = load<f32>(at, STORED) as f64;
    const times = load<u32>(at, STORED + 4) as f64;
    if (!(magnitude < Infinity)) continue;
    const input = magnitude * span.lossScale;
    const element = input / scale;
    const octave = reinterpret<f64>(reinterpret<u64>(element) & reinterpret<u64>(Infinity));
    const step = max(octave, cast.lowestOctave) * stepOfOne;
    const steps = element / step;
    let whole = floor(steps);
    if (cast.rounding === NEAREST_EVEN) whole = nearest(steps);
    else if (cast.rounding !== TOWARD_ZERO && steps - whole >= 0.5) whole++;
    const rounded = whole * step;
    const flushes = rounded < cast.minNormal;
    if (rounded > cast.largest) cast.overflow += times;
    else if (rounded === 0) cast.underflow += times;
    else if (flushes) cast.subnormal += times;
    const output = min(rounded, cast.largest) * scale;
    const relative = flushes && cast.ftz ? 1 : abs(output - input) / input;
    const square = relative * magnitude * (relative * magnitude);
    cast.squares += square * times;
    cast.flushedSquares += (flushes ? magnitude * magnitude : square) * times;
    cast.relativeSum += relative * times;
    if (relative > cast.relativeMax) cast.relativeMax = relative;
  }
}
