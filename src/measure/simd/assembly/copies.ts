// Plain loops that JavaScript would run several times slower.
import { SINGLES, TABLE } from "./layout";

/** Widens 8-bit or 16-bit codes to float32, through the table of their values. */
export function lookUp(from: usize, count: usize, codeBytes: usize): void {
  for (let index: usize = 0; index < count; index++) {
    const code: usize = codeBytes === 2 ? load<u16>(from + 2 * index) : load<u8>(from + index);
    store<u32>(4 * index, load<u32>(4 * code, TABLE), SINGLES);
  }
}

/** BF16 is the top half of float32. */
export function widenBfloat16(from: usize, count: usize): void {
  for (let at: usize = 0; at < 2 * count; at += 16) {
    const codes = v128.load(from + at);
    v128.store(2 * at, i32x4.shl(i32x4.extend_low_i16x8_u(codes), 16), SINGLES);
    v128.store(2 * at, i32x4.shl(i32x4.extend_high_i16x8_u(codes), 16), SINGLES + 16);
  }
}
