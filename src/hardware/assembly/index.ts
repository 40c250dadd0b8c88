// The tensor core's sums, in AssemblyScript, for two outputs at a time. `../tensor-core.ts` is its other side.
// An operand is two float32: its value, and 2 to its exponent. Everything here is exact in float64.

const OPERAND_BYTES: usize = 8;
/** A group's terms are aligned to its largest exponent, and keep 25 bits below it. */
const KEPT = (1 << 25) as f64;
/** 2^-133: no group is aligned to less. */
const LOWEST_OCTAVE: f64 = reinterpret<f64>(((1023 - 133) as u64) << 52);

function ofX(at: usize): v128 {
  return f64x2.splat(load<f32>(at) as f64);
}

/** W's operands lie in pairs: two neighbours' values, and then their octaves. */
function ofW(at: usize): v128 {
  return f64x2.promote_low_f32x4(v128.load64_zero(at));
}

function octaveOf(value: v128, minNormal: v128): v128 {
  return f64x2.pmax(v128.and(value, f64x2.splat(Infinity)), minNormal);
}

/**
 * Adds `length` products to each accumulator: x's operands from `x` on, times the rows of W from `w` on.
 * Each pair of accumulators is followed by a pair of plain float64 sums. The last four parameters describe its format.
 */
export function addGroup(
  x: usize,
  w: usize,
  length: usize,
  sums: usize,
  pairs: usize,
  minNormal: f64,
  stepOfOne: f64,
  largest: f64,
  toNearest: bool,
): void {
  const rowBytes = pairs * 2 * OPERAND_BYTES;
  const xEnd = x + length * OPERAND_BYTES;
  const zeros = f64x2.splat(0);
  const lowestNormal = f64x2.splat(minNormal);
  for (let pair: usize = 0; pair < pairs; pair++) {
    const column = w + pair * 2 * OPERAND_BYTES;
    const accumulator = v128.load(sums + pair * 32);
    let ideal = v128.load(sums + pair * 32, 16);

    const own = v128.and(inline.always(octaveOf(accumulator, lowestNormal)), f64x2.ne(accumulator, zeros));
    let top = f64x2.pmax(own, f64x2.splat(LOWEST_OCTAVE));
    for (let xAt = x, wAt = column; xAt < xEnd; xAt += OPERAND_BYTES, wAt += rowBytes) {
      top = f64x2.pmax(top, f64x2.mul(inline.always(ofX(xAt + 4)), inline.always(ofW(wAt + 8))));
    }

    // Starting from +0 makes terms that all vanish give +0, whatever their signs.
    const toUnits = f64x2.div(f64x2.splat(KEPT), top);
    let units = f64x2.add(zeros, f64x2.trunc(f64x2.mul(accumulator, toUnits)));
    for (let xAt = x, wAt = column; xAt < xEnd; xAt += OPERAND_BYTES, wAt += rowBytes) {
      const product = f64x2.mul(inline.always(ofX(xAt)), inline.always(ofW(wAt)));
      ideal = f64x2.add(ideal, product);
      units = f64x2.add(units, f64x2.trunc(f64x2.mul(product, toUnits)));
    }

    const sum = f64x2.mul(units, f64x2.mul(top, f64x2.splat(1 / KEPT)));
    const step = f64x2.mul(inline.always(octaveOf(sum, lowestNormal)), f64x2.splat(stepOfOne));
    const steps = f64x2.div(sum, step);
    const rounded = f64x2.mul(toNearest ? f64x2.nearest(steps) : f64x2.trunc(steps), step);
    const infinite = f64x2.mul(rounded, f64x2.splat(Infinity));
    const result = v128.bitselect(infinite, rounded, f64x2.gt(f64x2.abs(rounded), f64x2.splat(largest)));
    // An accumulator that is Inf stays so.
    v128.store(sums + pair * 32, v128.bitselect(accumulator, result, f64x2.eq(own, f64x2.splat(Infinity))));
    v128.store(sums + pair * 32, ideal, 16);
  }
}
