// BF16 as 16-bit lanes, eight to a vector: its amaxes, and the counts of its magnitudes under each group's scale.
import { countSixteen, pinned, setResult } from "./lanes";
import { PATTERNS, RUN_ENDS, SCALE_COUNTS, SCALE_NUMBERS, STORED } from "./layout";

const MAGNITUDES: usize = 1 << 15;
/** The spare bytes keep the same magnitude under two scales out of the same cache set. */
const TABLE_BYTES: usize = 4 * MAGNITUDES + 1088;
/** One in the exponent field. Adding it carries Inf and NaN into the sign bit, so that they are never the larger. */
const CARRY: i16 = 1 << 7;

function raiseAmaxes(amaxes: v128, at: usize, unsigned: v128, carry: v128): v128 {
  return i16x8.max_s(amaxes, i16x8.add(v128.and(v128.load(at), unsigned), carry));
}

function amaxOfLanes(amaxes: v128): usize {
  const fours = i16x8.max_s(amaxes, v128.shuffle<u32>(amaxes, amaxes, 2, 3, 0, 1));
  const twos = i16x8.max_s(fours, v128.shuffle<u32>(fours, fours, 1, 0, 3, 2));
  return i16x8.extract_lane_u(i16x8.max_s(twos, i32x4.shr_u(twos, 16)), 0) - CARRY;
}

/** The pattern of the largest finite magnitude. It overwrites 16 bytes after the values. */
export function amaxOfBfloat16(from: usize, bytes: usize): usize {
  const unsigned = pinned(i16x8.splat(0x7fff));
  const carry = pinned(i16x8.splat(CARRY));
  v128.store(from + bytes, i16x8.splat(0));
  let amaxes = carry;
  for (let at = from; at < from + bytes; at += 16) amaxes = inline.always(raiseAmaxes(amaxes, at, unsigned, carry));
  return amaxOfLanes(amaxes);
}

/** Groups are taken this many bytes at a time, which stay in L1 between the two passes over them. */
const BATCH_BYTES: usize = 8192;

/** Lists in RUN_ENDS the table of each 16 values, and gives where it stopped. */
function findTables(from: usize, end: usize, groupBytes: usize): usize {
  const unsigned = pinned(i16x8.splat(0x7fff));
  const carry = pinned(i16x8.splat(CARRY));
  for (let group = from; group < end; group += groupBytes) {
    let amaxes = inline.always(raiseAmaxes(carry, group, unsigned, carry));
    amaxes = inline.always(raiseAmaxes(amaxes, group + 16, unsigned, carry));
    if (groupBytes > 32) {
      amaxes = inline.always(raiseAmaxes(amaxes, group + 32, unsigned, carry));
      amaxes = inline.always(raiseAmaxes(amaxes, group + 48, unsigned, carry));
    }
    const amax = inline.always(amaxOfLanes(amaxes));
    const number: usize = load<u8>(amax, SCALE_NUMBERS);
    if (number === 0) {
      setResult(0, amax as f64);
      return group;
    }
    const table = (SCALE_COUNTS + (number - 1) * TABLE_BYTES) as u32;
    store<u32>((group - from) >> 3, table, RUN_ENDS);
    store<u32>((group - from) >> 3, table, RUN_ENDS + 4);
  }
  return end;
}

/**
 * Counts each group's magnitudes in the table of its amax's scale, and gives where it stopped. That is `end`, unless a
 * amax has no table yet: the first result is then its pattern. A group is 16 or 32 values.
 */
export function countGroups(from: usize, end: usize, groupBytes: usize): usize {
  for (let batch = from; batch < end; batch += BATCH_BYTES) {
    const batchEnd = min(batch + BATCH_BYTES, end);
    const stop = findTables(batch, batchEnd, groupBytes);
    for (let at = batch; at < stop; at += 32) {
      const table = load<u32>((at - batch) >> 3, RUN_ENDS) as usize;
      inline.always(countSixteen(table, at, 0x7fff));
    }
    if (stop < batchEnd) return stop;
  }
  return end;
}

/** Empties a scale's table into PATTERNS. It lists the patterns that it had in STORED, each with its count, and gives how many. */
export function takeCounts(number: usize): usize {
  const table = SCALE_COUNTS + (number - 1) * TABLE_BYTES;
  let listed: usize = 0;
  for (let first: usize = 0; first < MAGNITUDES; first += 8) {
    if (!v128.any_true(v128.or(v128.load(table + 4 * first), v128.load(table + 4 * first, 16)))) continue;
    for (let pattern = first; pattern < first + 8; pattern++) {
      const count = load<u32>(table + 4 * pattern);
      if (count === 0) continue;
      store<u32>(table + 4 * pattern, 0);
      store<u32>(4 * pattern, load<u32>(4 * pattern, PATTERNS) + count, PATTERNS);
      store<u32>(8 * listed, pattern as u32, STORED);
      store<u32>(8 * listed++, count, STORED + 4);
    }
  }
  return listed;
}
