// The tensor core's sums, in AssemblyScript, for two outputs at a time. `../tensor-core.ts` is its other side.
// An operand is its value and 2 to its exponent: float64 for X, and float32 for W. Everything here is exact in float64.

/** Of one operand of X, and of a pair of W's. */
const OPERAND_BYTES: usize = 16;

function ofX(at: usize): v128 {
  return v128.load64_splat(at);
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
 * Each pair of accumulators is followed by a pair of plain float64 sums. Terms are cut to multiples of the group's top
 * octave over `unitsPerOctave`. The last four parameters describe the accumulator's format.
 * Returns whether any group's top octave was raised to `lowestOctave`.
 */
export function addGroup(
  x: usize,
  w: usize,
  rowBytes: usize,
  length: usize,
  sums: usize,
  pairs: usize,
  unitsPerOctave: f64,
  lowestOctave: f64,
  minNormal: f64,
  stepOfOne: f64,
  largest: f64,
  toNearest: bool,
): bool {
  const xEnd = x + length * OPERAND_BYTES;
  const zeros = f64x2.splat(0);
  const lowestNormal = f64x2.splat(minNormal);
  const lowest = f64x2.splat(lowestOctave);
  const unitOfOne = f64x2.splat(1 / unitsPerOctave);
  let raised = zeros;
  for (let pair: usize = 0; pair < pairs; pair++) {
    const column = w + pair * OPERAND_BYTES;
    const accumulator = v128.load(sums + pair * 32);
    let ideal = v128.load(sums + pair * 32, 16);

    const own = v128.and(inline.always(octaveOf(accumulator, lowestNormal)), f64x2.ne(accumulator, zeros));
    let top = own;
    for (let xAt = x, wAt = column; xAt < xEnd; xAt += OPERAND_BYTES, wAt += rowBytes) {
      top = f64x2.pmax(top, f64x2.mul(inline.always(ofX(xAt + 8)), inline.always(ofW(wAt + 8))));
    }
    raised = v128.or(raised, v128.and(top, f64x2.lt(top, lowest)));
    top = f64x2.pmax(top, lowest);

    // Starting from +0 makes terms that all vanish give +0, whatever their signs.
    const toUnits = f64x2.div(f64x2.splat(unitsPerOctave), top);
    let units = f64x2.add(zeros, f64x2.trunc(f64x2.mul(accumulator, toUnits)));
    for (let xAt = x, wAt = column; xAt < xEnd; xAt += OPERAND_BYTES, wAt += rowBytes) {
      const product = f64x2.mul(inline.always(ofX(xAt)), inline.always(ofW(wAt)));
      ideal = f64x2.add(ideal, product);
      units = f64x2.add(units, f64x2.trunc(f64x2.mul(product, toUnits)));
    }

    const sum = f64x2.mul(units, f64x2.mul(top, unitOfOne));
    const step = f64x2.mul(inline.always(octaveOf(sum, lowestNormal)), f64x2.splat(stepOfOne));
    const steps = f64x2.div(sum, step);
    const rounded = f64x2.mul(toNearest ? f64x2.nearest(steps) : f64x2.trunc(steps), step);
    const infinite = f64x2.mul(rounded, f64x2.splat(Infinity));
    const result = v128.bitselect(infinite, rounded, f64x2.gt(f64x2.abs(rounded), f64x2.splat(largest)));
    // An accumulator that is Inf stays so.
    v128.store(sums + pair * 32, v128.bitselect(accumulator, result, f64x2.eq(own, f64x2.splat(Infinity))));
    v128.store(sums + pair * 32, ideal, 16);
  }
  return v128.any_true(raised);
}
