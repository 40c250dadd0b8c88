// Stored numbers as float64. The kernel works on two at a time, so the caller puts a zero after the last.

export function widenSingles(from: usize, count: usize, to: usize): void {
  for (let index: usize = 0; index < count; index += 4) {
    v128.store(to + 8 * index, f64x2.promote_low_f32x4(v128.load64_zero(from + 4 * index)));
    v128.store(to + 8 * index, f64x2.promote_low_f32x4(v128.load64_zero(from + 4 * index, 8)), 16);
  }
}

/** BF16 is the high half of a float32. */
export function widenBfloats(from: usize, count: usize, to: usize): void {
  for (let index: usize = 0; index < count; index += 4) {
    const singles = i32x4.shl(v128.load16x4_u(from + 2 * index), 16);
    v128.store(to + 8 * index, f64x2.promote_low_f32x4(singles));
    v128.store(to + 8 * index, f64x2.promote_low_f32x4(i64x2.shuffle(singles, singles, 1, 1)), 16);
  }
}

export function widenCodes(from: usize, count: usize, to: usize, codeBytes: usize, table: usize): void {
  for (let index: usize = 0; index < count; index++) {
    const code: usize = codeBytes === 2 ? load<u16>(from + 2 * index) : load<u8>(from + index);
    store<f64>(to + 8 * index, load<f32>(table + 4 * code) as f64);
  }
}
