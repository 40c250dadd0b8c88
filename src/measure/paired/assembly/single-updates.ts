// Lost updates between two whole blocks of float32, four at a time, for rounding to nearest-even far from overflow.
// An update is applied if it is over half of the step that the rounded weight has in its direction.
import { countOf, pinned, setResult } from "../../simd/assembly/lanes";
import { constant, shifterFor } from "./doubles";
import { BLOCK_LENGTH, FIRST, FORMATS, RESULTS, SECOND, THIRD } from "./layout";
import { moves } from "./updates";

const BYTES: usize = 4 * BLOCK_LENGTH;
/** A tie sends this many bytes through float64. */
const CHUNK_BYTES: usize = 256;

/**
 * Leaves in the blocks each weight's magnitude, its update's, and -1 where that is toward zero.
 * Results: the updates that are not zero, and the largest of the magnitudes, which is NaN if any is.
 */
function prepareSingleUpdates(before: usize, after: usize): void {
  const unsigned = pinned(i32x4.splat(i32.MAX_VALUE));
  const zero = pinned(i32x4.splat(0));
  let moved = zero;
  let amax = zero;
  for (let at: usize = 0; at < BYTES; at += 16) {
    const weights = v128.load(before + at);
    const updates = f32x4.sub(v128.load(after + at), weights);
    const magnitudes = v128.and(weights, unsigned);
    const sizes = v128.and(updates, unsigned);
    v128.store(at, magnitudes, FIRST);
    v128.store(at, sizes, SECOND);
    v128.store(at, i32x4.shr_s(v128.xor(weights, updates), 31), THIRD);
    moved = i32x4.sub(moved, i32x4.gt_s(sizes, zero));
    amax = i32x4.max_s(amax, i32x4.max_s(magnitudes, sizes));
  }
  amax = i32x4.max_s(amax, i32x4.shuffle(amax, amax, 2, 3, 0, 1));
  amax = i32x4.max_s(amax, i32x4.shuffle(amax, amax, 1, 0, 3, 2));
  setResult(0, countOf(moved));
  setResult(1, f32x4.extract_lane(amax, 0) as f64);
}

/** A float32 difference is rounded, so one of just half a step may really be on either side of that. */
function countChunkExactly(before: usize, after: usize, fractionBits: i32, minNormal: f64): f64 {
  const infinity = constant(Infinity);
  const lowest = constant(minNormal);
  const shifter = shifterFor(fractionBits);
  let applied = i64x2.splat(0);
  for (let at: usize = 0; at < CHUNK_BYTES; at += 8) {
    const weights = f64x2.promote_low_f32x4(v128.load64_zero(before + at));
    const updates = f64x2.sub(f64x2.promote_low_f32x4(v128.load64_zero(after + at)), weights);
    applied = i64x2.sub(applied, inline.always(moves(weights, updates, infinity, lowest, shifter)));
  }
  return countOf(applied);
}

/**
 * The weights that move. Only a weight that rounds to a power of two has steps of two sizes: the wider one above it,
 * and the narrower below. Moving its bits by half a step the update's way, and by one more on the way down, takes it
 * into the octave of the step that counts. Every other weight stays in its own.
 */
function countSingleApplied(before: usize, after: usize, fractionBits: i32, minNormal: f64): f64 {
  const halfStep = pinned(i32x4.splat((1 << 22) >> fractionBits));
  // With the sign, so that bits that were moved below zero stay below the lowest octave.
  const octaveBits = pinned(i32x4.splat(-1 << 23));
  const lowest = pinned(f32x4.splat(minNormal as f32));
  const halfStepsPerOctave = pinned(f32x4.splat((2 << fractionBits) as f32));
  let total: f64 = 0;
  for (let chunk: usize = 0; chunk < BYTES; chunk += CHUNK_BYTES) {
    let applied = i32x4.splat(0);
    let ties = applied;
    for (let at = chunk; at < chunk + CHUNK_BYTES; at += 16) {
      const nudged = i32x4.add(v128.load(at, FIRST), v128.xor(v128.load(at, THIRD), halfStep));
      const octaves = i32x4.max_s(v128.and(nudged, octaveBits), lowest);
      const sizes = f32x4.mul(v128.load(at, SECOND), halfStepsPerOctave);
      applied = i32x4.sub(applied, i32x4.gt_s(sizes, octaves));
      ties = v128.or(ties, i32x4.eq(sizes, octaves));
    }
    total += v128.any_true(ties)
      ? countChunkExactly(before + chunk, after + chunk, fractionBits, minNormal)
      : countOf(applied);
  }
  return total;
}

/**
 * Counts blocks until one has a weight or an update over `mostAmax`, and gives how many. Result: their updates that are
 * not zero. Each of the first `formats` entries of FORMATS gets the number that it loses.
 */
export function countSingleBlocks(before: usize, after: usize, blocks: usize, formats: usize, mostAmax: f64): usize {
  let updates: f64 = 0;
  let block: usize = 0;
  for (; block < blocks; block++) {
    const at = block * BYTES;
    prepareSingleUpdates(before + at, after + at);
    const moved = load<f64>(RESULTS);
    if (!(load<f64>(RESULTS, 8) <= mostAmax)) break;
    updates += moved;
    for (let format = FORMATS; format < FORMATS + 24 * formats; format += 24) {
      const applied = countSingleApplied(before + at, after + at, load<f64>(format) as i32, load<f64>(format, 8));
      store<f64>(format, load<f64>(format, 16) + moved - applied, 16);
    }
  }
  setResult(0, updates);
  return block;
}
