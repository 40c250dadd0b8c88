// BF16 as 16-bit lanes, eight to a vector: its amaxes, and the counts of its magnitudes under each group's scale.
import { castListed, countSixteen, listCounts } from "./counts";
import { pinned } from "./lanes";
import { PATTERNS, RUN_AMAXES, RUN_ENDS, RUN_SCALES, SCALE_COUNTS, SCALE_NUMBERS, SCALES } from "./layout";
import { scaleRuns } from "./runs";

/** The build leaves room for this many tables of counts. It is every scale that NVFP4 has, and one for empty groups. */
const MOST_SCALES: usize = 128;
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

/** The scales that have come up. They are listed in SCALES. */
let scaleCount: usize = 0;

export function beginGroups(): void {
  scaleCount = 0;
  memory.fill(SCALE_NUMBERS, 0, MAGNITUDES);
  memory.fill(PATTERNS, 0, 4 << 16);
}

/** Gives an amax the number of its scale, or 0 if that would be one too many. */
function numberScale(place: usize, amax: usize): usize {
  store<f64>(RUN_AMAXES, reinterpret<f32>((amax as u32) << 16) as f64);
  scaleRuns(place, 1);
  const scale = load<f64>(RUN_SCALES);
  let index: usize = 0;
  while (index < scaleCount && load<f64>(8 * index, SCALES) !== scale) index++;
  if (index === MOST_SCALES) return 0;
  store<f64>(8 * index, scale, SCALES);
  scaleCount = max(scaleCount, index + 1);
  store<u8>(amax, (index + 1) as u8, SCALE_NUMBERS);
  return index + 1;
}

/** Groups are taken this many bytes at a time, which stay in L1 between the two passes over them. */
const BATCH_BYTES: usize = 8192;

/** Lists in RUN_ENDS the table of each 16 values. */
function findTables(place: usize, from: usize, end: usize, groupBytes: usize): bool {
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
    let number: usize = load<u8>(amax, SCALE_NUMBERS);
    if (number === 0) number = numberScale(place, amax);
    if (number === 0) return false;
    const table = (SCALE_COUNTS + (number - 1) * TABLE_BYTES) as u32;
    store<u32>((group - from) >> 3, table, RUN_ENDS);
    store<u32>((group - from) >> 3, table, RUN_ENDS + 4);
  }
  return true;
}

/** Counts each group's 16 or 32 magnitudes in the table of its scale. It gives up if the scales are too many. */
export function countGroups(place: usize, from: usize, bytes: usize, groupBytes: usize): bool {
  for (let batch = from; batch < from + bytes; batch += BATCH_BYTES) {
    const end = min(batch + BATCH_BYTES, from + bytes);
    if (!findTables(place, batch, end, groupBytes)) return false;
    for (let at = batch; at < end; at += 32) {
      inline.always(countSixteen(load<u32>((at - batch) >> 3, RUN_ENDS) as usize, at, 0x7fff));
    }
  }
  return true;
}

/** Empties the scales' tables into PATTERNS. If they are `whole`, the cast gets what it does to their values. */
export function endGroups(place: usize, whole: bool): void {
  for (let index: usize = 0; index < scaleCount; index++) {
    listCounts(SCALE_COUNTS + index * TABLE_BYTES, MAGNITUDES, false, PATTERNS);
    if (whole) castListed(place, load<f64>(8 * index, SCALES));
  }
}
