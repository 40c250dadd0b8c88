// The SIMD kernel, in AssemblyScript. `../kernel.ts` is its other side. Each pass exists for float32 and float64 lanes.
import { countOctaves, prepare, survey } from "./block";
import { castAny, castNormal, castSmall } from "./casts";
import { addWeights, quantiseRuns, roundRuns, sumLosses, weighErrors } from "./rounding";
import { findRunAmaxes } from "./runs";

export { countPatterns, singleFactor } from "./block";
export { lookUp, widenBfloat16 } from "./copies";
export { amaxOfBfloat16, countGroups, takeCounts } from "./groups";
export * from "./layout";
export { measurePlainBlocks } from "./plain-blocks";
export { narrow, pack, packIntegers, sumWeights } from "./rounding";
export { layRuns, scaleByAmax, scaleByOctave, scaleInTwoLevels, spreadScales } from "./runs";
export { castRuns } from "./scaled";

export function survey32(from: usize, bytes: usize): void {
  survey<f32>(from, bytes);
}

export function survey64(from: usize, bytes: usize): void {
  survey<f64>(from, bytes);
}

export function countOctaves32(bytes: usize): void {
  countOctaves<f32>(bytes);
}

export function countOctaves64(bytes: usize): void {
  countOctaves<f64>(bytes);
}

export function prepare32(bytes: usize, factor: f64, countsPairs: bool): void {
  prepare<f32>(bytes, factor, countsPairs);
}

export function prepare64(bytes: usize, factor: f64): void {
  prepare<f64>(bytes, factor, false);
}

export function castNormal32(bytes: usize, fractionBits: i32, towardZero: bool): void {
  castNormal<f32>(bytes, fractionBits, towardZero);
}

export function castNormal64(bytes: usize, fractionBits: i32, towardZero: bool): void {
  castNormal<f64>(bytes, fractionBits, towardZero);
}

export function castSmall32(bytes: usize, fractionBits: i32, minNormal: f64, nonzero: f64, normal: f64): void {
  castSmall<f32>(bytes, fractionBits, minNormal, nonzero, normal);
}

export function castSmall64(bytes: usize, fractionBits: i32, minNormal: f64, nonzero: f64, normal: f64): void {
  castSmall<f64>(bytes, fractionBits, minNormal, nonzero, normal);
}

export function castAny32(
  bytes: usize,
  fractionBits: i32,
  minNormal: f64,
  nonzero: f64,
  normal: f64,
  overflow: f64,
  largest: f64,
  towardZero: bool,
  ftz: bool,
): void {
  castAny<f32>(bytes, fractionBits, minNormal, nonzero, normal, overflow, largest, towardZero, ftz, false);
}

export function castAny64(
  bytes: usize,
  fractionBits: i32,
  minNormal: f64,
  nonzero: f64,
  normal: f64,
  overflow: f64,
  largest: f64,
  towardZero: bool,
  ftz: bool,
  scaled: bool,
): void {
  castAny<f64>(bytes, fractionBits, minNormal, nonzero, normal, overflow, largest, towardZero, ftz, scaled);
}

export function findRunAmaxes32(from: usize, runs: usize): void {
  findRunAmaxes<f32>(from, runs);
}

export function findRunAmaxes64(from: usize, runs: usize): void {
  findRunAmaxes<f64>(from, runs);
}

export function roundRuns32(
  from: usize,
  runs: usize,
  scaled: bool,
  fractionBits: i32,
  minNormal: f64,
  largest: f64,
  rounding: i32,
  flushBelow: f64,
  zero: f64,
): void {
  roundRuns<f32>(from, runs, scaled, fractionBits, minNormal, largest, rounding, flushBelow, zero);
}

export function roundRuns64(
  from: usize,
  runs: usize,
  scaled: bool,
  fractionBits: i32,
  minNormal: f64,
  largest: f64,
  rounding: i32,
  flushBelow: f64,
  zero: f64,
): void {
  roundRuns<f64>(from, runs, scaled, fractionBits, minNormal, largest, rounding, flushBelow, zero);
}

export function addWeights32(from: usize, count: usize, share: f64, squared: bool, isFirst: bool): void {
  addWeights<f32>(from, count, share, squared, isFirst);
}

export function addWeights64(from: usize, count: usize, share: f64, squared: bool, isFirst: bool): void {
  addWeights<f64>(from, count, share, squared, isFirst);
}

export function weighErrors32(from: usize, count: usize): f64 {
  return weighErrors<f32>(from, count);
}

export function weighErrors64(from: usize, count: usize): f64 {
  return weighErrors<f64>(from, count);
}

export function quantiseRuns32(
  from: usize,
  runs: usize,
  fractionBits: i32,
  lowest: f64,
  minNormal: f64,
  largest: f64,
  rounding: i32,
  ftz: bool,
): void {
  quantiseRuns<f32>(from, runs, fractionBits, lowest, minNormal, largest, rounding, ftz);
}

export function quantiseRuns64(
  from: usize,
  runs: usize,
  fractionBits: i32,
  lowest: f64,
  minNormal: f64,
  largest: f64,
  rounding: i32,
  ftz: bool,
): void {
  quantiseRuns<f64>(from, runs, fractionBits, lowest, minNormal, largest, rounding, ftz);
}

export function sumLosses32(from: usize, runs: usize, minNormal: f64): f64 {
  return sumLosses<f32>(from, runs, minNormal);
}

export function sumLosses64(from: usize, runs: usize, minNormal: f64): f64 {
  return sumLosses<f64>(from, runs, minNormal);
}
