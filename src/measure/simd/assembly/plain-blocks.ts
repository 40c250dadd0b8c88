// The common case, many blocks at a call: float32 that is finite and overflows no cast, rounded to nearest. JavaScript
// could drive these loops as it does the others, but each thread would spend 50 ms on compiling it.
import { countOctaves, prepare, singleFactor, survey } from "./block";
import { castNormal, castSmall } from "./casts";
import { resultAt, setResult } from "./lanes";
import { BLOCK_LENGTH, PLAIN_CASTS } from "./layout";

/** An entry of PLAIN_CASTS. `../plain-blocks.ts` gives the first four, and takes the rest. */
@unmanaged
class PlainCast {
  fractionBits: f64;
  minNormal: f64;
  nonzeroEdge: f64;
  normalEdge: f64;
  underflow: f64;
  subnormal: f64;
  squares: f64;
  flushedSquares: f64;
  relativeSum: f64;
  relativeMax: f64;
}

/** As SINGLE_LIMITS in ../cast.ts. */
const LOWEST_LIMIT = reinterpret<f64>(((1023 - 60) as u64) << 52);
const HIGHEST_LIMIT = reinterpret<f64>(((1023 + 80) as u64) << 52);

function inLanes(limit: f64, shift: f64): f64 {
  return copysign(min(max(abs(limit) * shift, LOWEST_LIMIT), HIGHEST_LIMIT), limit);
}

function castBlock(cast: PlainCast, bytes: usize, nonzero: f64, smallest: f64, factor: f64, lossScale: f64): void {
  const fractionBits = cast.fractionBits as i32;
  if (smallest * lossScale >= cast.minNormal) castNormal<f32>(bytes, fractionBits, false);
  else {
    const shift = factor / lossScale;
    const minNormal = inLanes(cast.minNormal, shift);
    castSmall<f32>(bytes, fractionBits, minNormal, inLanes(cast.nonzeroEdge, shift), inLanes(cast.normalEdge, shift));
    cast.underflow += nonzero - resultAt(4);
    cast.subnormal += resultAt(4) - resultAt(5);
  }
  cast.squares += resultAt(0) / (factor * factor);
  cast.flushedSquares += resultAt(1) / (factor * factor);
  cast.relativeSum += resultAt(2);
  cast.relativeMax = max(cast.relativeMax, resultAt(3));
}

/**
 * Measures blocks up to one that does not suit float32 lanes or is over `mostAmax`, and gives their bytes.
 * Results: their smallest and largest magnitude, the sum of their squares, and how many are not zero.
 */
export function measurePlainBlocks(
  from: usize,
  bytes: usize,
  casts: usize,
  lossScale: f64,
  mostAmax: f64,
  countsPairs: bool,
): usize {
  let minAbs: f64 = Infinity;
  let maxAbs: f64 = 0;
  let energy: f64 = 0;
  let allNonzero: f64 = 0;
  let done: usize = 0;
  for (let length: usize = 0; done < bytes; done += length) {
    length = min(bytes - done, 4 * BLOCK_LENGTH);
    survey<f32>(from + done, length);
    const smallest = resultAt(0);
    const largest = resultAt(1);
    if (largest === 0) continue;
    const factor = largest * lossScale <= mostAmax ? singleFactor(smallest, largest) : 0;
    if (factor === 0) break;
    minAbs = min(minAbs, smallest);
    maxAbs = max(maxAbs, largest);
    if (!countsPairs) countOctaves<f32>(length);
    prepare<f32>(length, factor, countsPairs);
    const nonzero = resultAt(1);
    energy += resultAt(0) / (factor * factor);
    allNonzero += nonzero;
    for (let index: usize = 0; index < casts; index++) {
      const cast = changetype<PlainCast>(PLAIN_CASTS + index * offsetof<PlainCast>());
      castBlock(cast, length, nonzero, smallest, factor, lossScale);
    }
  }
  setResult(0, minAbs);
  setResult(1, maxAbs);
  setResult(2, energy);
  setResult(3, allNonzero);
  return done;
}
