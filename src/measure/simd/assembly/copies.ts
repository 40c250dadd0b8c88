// Plain loops that JavaScript would run several times slower.
import { DOUBLES, SCALES, SINGLES, TABLE } from "./layout";

/** Widens 8-bit or 16-bit codes to float32, through the table of their values. */
export function lookUp(from: usize, count: usize, codeBytes: usize): void {
  for (let index: usize = 0; index < count; index++) {
    const code: usize = codeBytes === 2 ? load<u16>(from + 2 * index) : load<u8>(from + index);
    store<u32>(4 * index, load<u32>(4 * code, TABLE), SINGLES);
  }
}

/** The largest magnitude in a range of the block's float64 values, which are all finite. */
export function peakOf(start: usize, end: usize): f64 {
  let peaks = f64x2.splat(abs(load<f64>(8 * (end - 1), DOUBLES)));
  for (let index = start; index + 1 < end; index += 2)
    peaks = f64x2.pmax(peaks, f64x2.abs(v128.load(8 * index, DOUBLES)));
  return f64x2.extract_lane(f64x2.pmax(peaks, f64x2.splat(f64x2.extract_lane(peaks, 1))), 0);
}

/** It runs a little over. The next range mends that, and after the last it gives the padding lane a scale. */
export function setScale(start: usize, end: usize, scale: f64): void {
  for (let index = start; index <= end; index += 2) v128.store(8 * index, f64x2.splat(scale), SCALES);
}
