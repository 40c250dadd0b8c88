// Decodes GGML's blocks. Every scheme is runs of 16 small integers, each run with a scale and perhaps a minimum.

export const MOST_VALUES: i32 = 16384;
/** Q8_0 is the largest, at 34 bytes for 32 values. */
export const STORED: usize = memory.data(2 * 16384, 16);
export const DECODED: usize = memory.data(4 * 16384, 16);

let bigEndian = false;
let wantsSteps = false;

export function configure(isBigEndian: bool, givesSteps: bool): void {
  bigEndian = isBigEndian;
  wantsSteps = givesSteps;
}

function byteAt(at: usize): u32 {
  return load<u8>(at);
}

function halfAt(at: usize): f32 {
  const code: u32 = bigEndian ? (byteAt(at) << 8) | byteAt(at + 1) : load<u16>(at);
  const magnitude = code & 0x7fff;
  // Moving the exponent's bias from 15 to 127 adds 112. Inf and NaN need 112 more.
  let bits = (magnitude << 13) + ((magnitude >= 0x7c00 ? 224 : 112) << 23);
  if (magnitude < 0x400) bits = reinterpret<u32>(<f32>magnitude / 16777216);
  return reinterpret<f32>(bits | ((code & 0x8000) << 16));
}

/** Writes scale × code − minimum for 16 codes, rounding as GGML does. */
function emit(to: usize, codes: v128, scale: f32, minimum: f32): void {
  if (wantsSteps) {
    for (let quad: usize = 0; quad < 4; quad++) v128.store(to + 16 * quad, f32x4.splat(abs(scale)));
    return;
  }
  const scales = f32x4.splat(scale);
  const minimums = f32x4.splat(minimum);
  const low = i16x8.extend_low_i8x16_s(codes);
  const high = i16x8.extend_high_i8x16_s(codes);
  v128.store(to, f32x4.sub(f32x4.mul(f32x4.convert_i32x4_s(i32x4.extend_low_i16x8_s(low)), scales), minimums));
  v128.store(to, f32x4.sub(f32x4.mul(f32x4.convert_i32x4_s(i32x4.extend_high_i16x8_s(low)), scales), minimums), 16);
  v128.store(to, f32x4.sub(f32x4.mul(f32x4.convert_i32x4_s(i32x4.extend_low_i16x8_s(high)), scales), minimums), 32);
  v128.store(to, f32x4.sub(f32x4.mul(f32x4.convert_i32x4_s(i32x4.extend_high_i16x8_s(high)), scales), minimums), 48);
}

/** One field of each of 16 bytes. */
function fields(at: usize, shift: usize, mask: i8): v128 {
  return v128.and(i16x8.shr_u(v128.load(at), <i32>shift), i8x16.splat(mask));
}

/** Q5_0 and Q5_1 keep their 32 fifth bits in one word. Gives 16 or 0 for each code of one run. */
function fifthBits(at: usize, run: usize): v128 {
  const word = bigEndian ? bswap(load<u32>(at)) : load<u32>(at);
  const bytes = i8x16.swizzle(i32x4.splat(word >> (16 * <u32>run)), i32x4(0, 0, 0x01010101, 0x01010101));
  const places = i32x4(0x08040201, 0x80402010, 0x08040201, 0x80402010);
  return v128.and(i8x16.eq(v128.and(bytes, places), places), i8x16.splat(16));
}

/** scale (2 bytes), codes (32) */
export function Q8_0(from: usize, end: usize): void {
  for (let to = DECODED; from < end; from += 34, to += 128) {
    const scale = halfAt(from);
    for (let run: usize = 0; run < 2; run++) emit(to + 64 * run, v128.load(from + 2 + 16 * run), scale, 0);
  }
}

/** scale (2 bytes), [offset (2)], [fifth bits (4)], nibbles (16). Without an offset, the codes are centred. */
function smallBlocks(from: usize, end: usize, hasOffset: bool, hasFifthBits: bool): void {
  const nibbles: usize = 2 + (hasOffset ? 2 : 0) + (hasFifthBits ? 4 : 0);
  const half: i8 = hasFifthBits ? 16 : 8;
  const centre = i8x16.splat(hasOffset ? 0 : half);
  for (let to = DECODED; from < end; from += nibbles + 16, to += 128) {
    const scale = halfAt(from);
    const minimum: f32 = hasOffset ? -halfAt(from + 2) : 0;
    for (let run: usize = 0; run < 2; run++) {
      let codes = fields(from + nibbles, 4 * run, 15);
      if (hasFifthBits) codes = v128.or(codes, fifthBits(from + nibbles - 4, run));
      emit(to + 64 * run, i8x16.sub(codes, centre), scale, minimum);
    }
  }
}

export function Q4_0(from: usize, end: usize): void {
  smallBlocks(from, end, false, false);
}

export function Q4_1(from: usize, end: usize): void {
  smallBlocks(from, end, true, false);
}

export function Q5_0(from: usize, end: usize): void {
  smallBlocks(from, end, false, true);
}

export function Q5_1(from: usize, end: usize): void {
  smallBlocks(from, end, true, true);
}

/** Each 32 bytes hold 128 two-bit fields: the lowest two bits of all 32, then the next two, and so on. */
function twoBits(at: usize, run: usize): v128 {
  return fields(at + 32 * (run >> 3) + 16 * (run & 1), run & 6, 3);
}

/** Each run's scale and minimum as nibbles (16 bytes), codes (64), their scale (2), their minimum (2) */
export function Q2_K(from: usize, end: usize): void {
  for (let to = DECODED; from < end; from += 84) {
    const scale = halfAt(from + 80);
    const minimum = halfAt(from + 82);
    for (let run: usize = 0; run < 16; run++, to += 64) {
      const pair = byteAt(from + run);
      emit(to, twoBits(from + 16, run), scale * <f32>(pair & 15), minimum * <f32>(pair >> 4));
    }
  }
}

/** Third bits (32 bytes), low bits (64), the runs' scales in low nibbles (8) and high pairs of bits (4), their scale (2) */
export function Q3_K(from: usize, end: usize): void {
  for (let to = DECODED; from < end; from += 110) {
    const scale = halfAt(from + 108);
    for (let run: usize = 0; run < 16; run++, to += 64) {
      const low = (byteAt(from + 96 + (run & 7)) >> (4 * <u32>(run >> 3))) & 15;
      const high = (byteAt(from + 104 + (run & 3)) >> (2 * <u32>(run >> 2))) & 3;
      const codes = v128.or(twoBits(from + 32, run), i16x8.shl(fields(from + 16 * (run & 1), run >> 1, 1), 2));
      emit(to, i8x16.sub(codes, i8x16.splat(4)), scale * <f32>(<i32>(low | (high << 4)) - 32), 0);
    }
  }
}

/**
 * scale (2 bytes), minimum (2), six-bit scales A-H and minimums a-h of 8 groups (12), [fifth bits (32)], nibbles (128)
 *
 *   bytes 0-3: EEAAAAAA ...   bytes 4-7: eeaaaaaa ...   bytes 8-11: eeeeEEEE ...
 */
function groupedBlocks(from: usize, end: usize, hasFifthBits: bool): void {
  const nibbles: usize = hasFifthBits ? 48 : 16;
  for (let to = DECODED; from < end; from += nibbles + 128) {
    const scale = halfAt(from);
    const minimum = halfAt(from + 2);
    for (let group: usize = 0; group < 8; group++) {
      const at = from + 4 + (group & 3);
      const times = group < 4 ? byteAt(at) & 63 : (byteAt(at + 8) & 15) | ((byteAt(at) >> 6) << 4);
      const less = group < 4 ? byteAt(at + 4) & 63 : (byteAt(at + 8) >> 4) | ((byteAt(at + 4) >> 6) << 4);
      for (let half: usize = 0; half < 32; half += 16, to += 64) {
        let codes = fields(from + nibbles + 32 * (group >> 1) + half, 4 * (group & 1), 15);
        if (hasFifthBits) codes = v128.or(codes, i16x8.shl(fields(from + 16 + half, group, 1), 4));
        inline.always(emit(to, codes, scale * <f32>(<i32>times), minimum * <f32>(<i32>less)));
      }
    }
  }
}

export function Q4_K(from: usize, end: usize): void {
  groupedBlocks(from, end, false);
}

export function Q5_K(from: usize, end: usize): void {
  groupedBlocks(from, end, true);
}

/** Nibbles (128 bytes), high bits (64), the runs' signed scales (16), their scale (2) */
export function Q6_K(from: usize, end: usize): void {
  for (let to = DECODED; from < end; from += 210) {
    const scale = halfAt(from + 208);
    for (let run: usize = 0; run < 16; run++, to += 64) {
      const low = fields(from + 64 * (run >> 3) + 16 * (run & 3), run & 4, 15);
      const codes = v128.or(low, i16x8.shl(twoBits(from + 128, run), 4));
      emit(to, i8x16.sub(codes, i8x16.splat(32)), scale * <f32>load<i8>(from + 192 + run), 0);
    }
  }
}

/** Exponent (1 byte), E2M1 nibbles (16). Doubling the elements makes them integers, so the scale is halved. */
export function MXFP4(from: usize, end: usize): void {
  const doubled = i8x16(0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12);
  const spacings = i8x16(1, 1, 1, 1, 2, 2, 4, 4, 1, 1, 1, 1, 2, 2, 4, 4);
  // Here the step differs from value to value, so it is decoded as the values are.
  const table = wantsSteps ? spacings : doubled;
  wantsSteps = false;
  for (let to = DECODED; from < end; from += 17, to += 128) {
    const exponent = byteAt(from);
    const scale = reinterpret<f32>(exponent < 2 ? 0x200000 << exponent : (exponent - 1) << 23);
    for (let run: usize = 0; run < 2; run++)
      emit(to + 64 * run, i8x16.swizzle(table, fields(from + 1, 4 * run, 15)), scale, 0);
  }
}
