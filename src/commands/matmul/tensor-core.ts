/** How NVIDIA's tensor cores add up a product. It reproduces the recordings in fixtures/hardware bit for bit. */
import { type Cast, parseCast } from "../../numerics/casts.js";
import { FP16, FP32 } from "../../numerics/formats.js";
import { floorLog2, powerOfTwo } from "../../numerics/powers.js";
import { round } from "../../numerics/rounder.js";
import { amaxOf, isPerTensor, scaleOfAmax } from "../../numerics/scaling.js";
import { instantiate } from "../../support/package.js";
import type { Unconfirmed } from "./gpus.js";
import type { Recipe } from "./recipes.js";

const PAGE_BYTES = 2 ** 16;
const CACHE_LINE_BYTES = 64;
/** Without fast accumulation, an FP8 sum moves to a float32 total after this much of K, and starts again from zero. */
const PROMOTION_LENGTH = 128;

export interface Operands {
  /** K rows of N. */
  w: Float64Array;
  bias: Float64Array;
  /** The largest magnitude in all of X. */
  xAmax: number;
  /** X and the bias are multiplied by it. */
  scale: number;
}

interface TensorCore {
  /** Computes (row × scale)·W + bias × scale. */
  multiply(row: Float64Array): void;
  /** The last row of Y, before it is divided by the loss scale. */
  outputs: Float64Array;
  /** The same, with the same terms added in float64. */
  ideals: Float64Array;
  /** What the rows so far rest on, and no recording confirms. */
  unconfirmed(): Unconfirmed[];
}

/** The kernel keeps outputs in pairs, each pair followed by two more figures about it. */
function placeOf(column: number): number {
  return 2 * column - (column % 2);
}

/** The kernel walks down W. Rows that lay a large power of two apart would all compete for one set of the cache. */
function rowBytesOf(pairs: number): number {
  const bytes = 16 * pairs;
  return bytes % (8 * CACHE_LINE_BYTES) === 0 ? bytes + CACHE_LINE_BYTES : bytes;
}

/**
 * Stores a value, and its octave `gap` places on. A subnormal has the smallest normal one, since the hardware does not
 * renormalise. A zero has none.
 */
function store(number: number, cast: Cast, operands: Float32Array | Float64Array, index: number, gap: number): void {
  const value = round(number, cast);
  operands[index] = value;
  operands[index + gap] = value === 0 ? 0 : powerOfTwo(Math.max(floorLog2(value), cast.format.minExponent));
}

/** The scale of a row with this amax. */
function scaleOf(amax: number, tensorAmax: number, cast: Cast, lossScale: number): number {
  return scaleOfAmax(isPerTensor(cast) ? tensorAmax : amax, tensorAmax, cast, lossScale);
}

/** W's rows, for scaling, are its outputs. */
function outputScales(w: Float64Array, n: number, cast: Cast): Float64Array {
  if (!cast.scaling) return new Float64Array(n).fill(1);
  const amaxes = new Float64Array(n);
  for (let index = 0; index < w.length; index++) amaxes[index % n] = Math.max(amaxes[index % n], Math.abs(w[index]));
  const tensorAmax = amaxOf(amaxes, 0, n);
  return amaxes.map((amax) => scaleOf(amax, tensorAmax, cast, 1));
}

/** The kernel's operands and accumulators, in its own memory. */
interface Kernel {
  x: Float64Array;
  sums: Float64Array;
  /** Adds the products from `start` to `end` of K to the sums. Says whether a group met the GPU's lowest exponent. */
  add(start: number, end: number): boolean;
}

function kernelWith(weights: Float64Array, wScales: Float64Array, { gpu, wCast, adder, acc16 }: Recipe): Kernel {
  const n = wScales.length;
  const k = weights.length / n;
  const pairs = Math.ceil(n / 2);
  const rowBytes = rowBytesOf(pairs);
  const wAt = 32 * pairs;
  const xAt = wAt + rowBytes * k;
  const { exports, memory } = instantiate("tensor-core.wasm");
  memory.grow(Math.ceil((xAt + 16 * k) / PAGE_BYTES));
  const w = new Float32Array(memory.buffer, wAt, (rowBytes * k) / 4);
  for (let row = 0; row < k; row++) {
    for (let column = 0; column < n; column++)
      store(weights[row * n + column] / wScales[column], wCast, w, (rowBytes / 4) * row + placeOf(column), 2);
  }

  const addGroup = exports.addGroup as (...parameters: (number | boolean)[]) => number;
  const { minNormal, fractionBits, max } = acc16 ? FP16 : FP32;
  const units = powerOfTwo(adder.termBits);
  const lowest = powerOfTwo(acc16 ? gpu.lowestExponent.fp16 : gpu.lowestExponent.fp32);
  const step = powerOfTwo(-(adder.sumBits ?? fractionBits));
  const add = (start: number, end: number): boolean => {
    let metLowest = 0;
    for (let first = start; first < end; first += adder.group) {
      const length = Math.min(adder.group, end - first);
      const xGroup = xAt + 16 * first;
      const wGroup = wAt + rowBytes * first;
      metLowest |= addGroup(xGroup, wGroup, rowBytes, length, 0, pairs, units, lowest, minNormal, step, max, acc16);
    }
    return metLowest !== 0;
  };
  return { x: new Float64Array(memory.buffer, xAt, 2 * k), sums: new Float64Array(memory.buffer, 0, wAt / 8), add };
}

export function tensorCore({ w, bias: exactBias, xAmax, scale }: Operands, recipe: Recipe): TensorCore {
  const { gpu, kind, cast } = recipe;
  const n = exactBias.length;
  const wScales = outputScales(w, n, recipe.wCast);
  const { x, sums, add } = kernelWith(w, wScales, recipe);
  const accumulator = parseCast(recipe.acc16 ? "fp16" : "fp32");
  const bias = exactBias.map((value) => round(value * scale, accumulator));
  const isPromoted = kind === "fp8" && !recipe.fast;
  // Whether scales and the bias are applied to the finished sum. Otherwise the accumulator starts as the bias.
  const hasEpilogue = isPromoted || cast.scaling !== null;
  const initial = new Float64Array(sums.length);
  for (let column = 0; column < n && !hasEpilogue; column++) {
    initial[placeOf(column)] = bias[column];
    initial[placeOf(column) + 2] = bias[column];
  }
  const totals = new Float32Array(n);
  const outputs = new Float64Array(n);
  const ideals = new Float64Array(n);
  let metLowestExponent = false;

  function addPromoting(k: number): void {
    totals.fill(0);
    for (let start = 0; start < k; start += PROMOTION_LENGTH) {
      if (add(start, Math.min(start + PROMOTION_LENGTH, k))) metLowestExponent = true;
      for (let column = 0; column < n; column++) {
        totals[column] += sums[placeOf(column)];
        sums[placeOf(column)] = 0;
      }
    }
  }

  function multiply(row: Float64Array): void {
    const xScale = cast.scaling ? scaleOf(amaxOf(row, 0, row.length), xAmax, cast, scale) : 1;
    for (let index = 0; index < row.length; index++) store((row[index] * scale) / xScale, cast, x, 2 * index, 1);
    sums.set(initial);
    if (isPromoted) addPromoting(row.length);
    else if (add(0, row.length)) metLowestExponent = true;
    for (let column = 0; column < n; column++) {
      let ideal = sums[placeOf(column) + 2];
      let output = isPromoted ? totals[column] : sums[placeOf(column)];
      if (hasEpilogue) {
        const factor = xScale * wScales[column];
        ideal = ideal * factor + bias[column];
        output = Math.fround(Math.fround(output * factor) + bias[column]);
      }
      ideals[column] = ideal;
      // An operand that overflowed was not recorded: IEEE arithmetic says what it gives.
      outputs[column] = Number.isFinite(ideal) ? output : ideal;
    }
  }

  function unconfirmed(): Unconfirmed[] {
    const used: Record<Unconfirmed, boolean> = {
      "tf32-group": kind === "tf32",
      fp8: kind === "fp8",
      promotion: isPromoted,
      "lowest-exponent": metLowestExponent,
      epilogue: cast.scaling !== null || (isPromoted && bias.some((value) => value !== 0)),
    };
    return gpu.unconfirmed.filter((part) => used[part]);
  }

  return { multiply, outputs, ideals, unconfirmed };
}
