/** How an NVIDIA H100's tensor cores add up a product. It reproduces the recordings in fixtures/hardware bit for bit. */
import { type Cast, parseCast } from "../numerics/casts.js";
import { FP16, FP32 } from "../numerics/formats.js";
import { floorLog2, powerOfTwo } from "../numerics/powers.js";
import { round } from "../numerics/rounder.js";

/** How many products are added at once, for each operand format. */
export const GROUP_LENGTHS: Record<string, number> = { fp16: 16, bf16: 16, tf32: 4 };
/** A group's terms are aligned to its largest exponent, and keep this many bits below it. */
const KEPT_BITS = 25;
const LOWEST_EXPONENT = -133;
/** Stands for a zero's exponent. It is too low to be any group's largest. */
const NO_EXPONENT = -1000;
const HALF = parseCast("fp16");

export interface Recipe {
  id: string;
  /** What is done to X and W. */
  cast: Cast;
  /** Whether the accumulator is FP16, and not float32. */
  acc16: boolean;
}

/** Vectors of one length, as the tensor core is given them. */
export interface Operands {
  values: Float32Array;
  /** A subnormal has the smallest normal exponent: the hardware does not renormalise. */
  exponents: Int16Array;
}

export function castOperands(numbers: Float64Array, { cast }: Recipe): Operands {
  const [values, exponents] = [new Float32Array(numbers.length), new Int16Array(numbers.length)];
  for (let index = 0; index < numbers.length; index++) {
    const value = round(numbers[index], cast);
    values[index] = value;
    exponents[index] = value === 0 ? NO_EXPONENT : Math.max(floorLog2(value), cast.format.minExponent);
  }
  return { values, exponents };
}

export function initialAccumulator(bias: number, { acc16 }: Recipe): number {
  return acc16 ? round(bias, HALF) : Math.fround(bias);
}

const single = new Float32Array(1);
const singleBits = new Int32Array(single.buffer);

/** To float32, toward zero. An overflow was not recorded, and is taken to give Inf. */
function truncated(sum: number): number {
  single[0] = sum;
  if (Math.abs(sum) < 2 * powerOfTwo(FP32.maxExponent)) singleBits[0] -= +(Math.abs(single[0]) > Math.abs(sum));
  return single[0];
}

/** x · (the vector of `w` at `start`) + accumulator. Every operand must be finite. */
export function multiplyAccumulate(
  x: Operands,
  w: Operands,
  start: number,
  initial: number,
  { cast, acc16 }: Recipe,
): number {
  const { values: xValues, exponents: xExponents } = x;
  const { values: wValues, exponents: wExponents } = w;
  const groupLength = GROUP_LENGTHS[cast.name];
  const accumulatorFloor = (acc16 ? FP16 : FP32).minExponent;
  let accumulator = initial;
  for (let first = 0; first < xValues.length && Number.isFinite(accumulator); first += groupLength) {
    const end = Math.min(first + groupLength, xValues.length);
    let largest = accumulator === 0 ? LOWEST_EXPONENT : Math.max(floorLog2(accumulator), accumulatorFloor);
    for (let index = first; index < end; index++) {
      // The larger of two integers without a branch, which could not be predicted here.
      const excess = xExponents[index] + wExponents[start + index] - largest;
      largest += excess & ~(excess >> 31);
    }
    // In these units every term is below 2^27, so `| 0` truncates it toward zero.
    const toUnits = powerOfTwo(KEPT_BITS - largest);
    let units = (accumulator * toUnits) | 0;
    for (let index = first; index < end; index++) units += (xValues[index] * wValues[start + index] * toUnits) | 0;
    const sum = units * powerOfTwo(largest - KEPT_BITS);
    accumulator = acc16 ? round(sum, HALF) : truncated(sum);
  }
  return accumulator;
}
