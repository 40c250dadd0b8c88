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

/** The kernel keeps outputs in pairs, each pair followed by two more figures about it. */
function placeOf(column: number): number {
  return 2 * column - (column % 2);
}

/** The kernel walks down W. Rows that lay a large power of two apart would all compete for one set of the cache. */
function rowBytesOf(pairs: number): number {
  const bytes = 16 * pairs;
  return bytes % (8 * CACHE_LINE_BYTES) === 0 ? bytes + CACHE_LINE_BYTES : bytes;
}

/** A subnormal has the smallest normal exponent: the hardware does not renormalise. A zero has none. */
function store(
  number: number,
  cast: Cast,
  operands: Float32Array | Float64Array,
  index: number,
  toOctave: number,
): void {
  const value = round(number, cast);
  operands[index] = value;
  operands[index + toOctave] = value === 0 ? 0 : powerOfTwo(Math.max(floorLog2(value), cast.format.minExponent));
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

export class TensorCore {
  /** The last row of Y, before it is divided by the loss scale. */
  readonly outputs: Float64Array;
  /** The same, with the same terms added in float64. */
  readonly ideals: Float64Array;
  private readonly addGroup: (...parameters: (number | boolean)[]) => number;
  private readonly pairs: number;
  private readonly rowBytes: number;
  private readonly x: Float64Array;
  private readonly w: Float32Array;
  private readonly wScales: Float64Array;
  private readonly sums: Float64Array;
  private readonly initial: Float64Array;
  private readonly totals: Float32Array;
  private readonly bias: Float64Array;
  private readonly promoted: boolean;
  /** Whether scales and the bias are applied to the finished sum. Otherwise the accumulator starts as the bias. */
  private readonly hasEpilogue: boolean;
  private metLowestExponent = false;

  constructor(
    private readonly operands: Operands,
    private readonly recipe: Recipe,
  ) {
    const { w, bias, scale } = operands;
    const n = bias.length;
    const k = w.length / n;
    this.pairs = Math.ceil(n / 2);
    this.rowBytes = rowBytesOf(this.pairs);
    const { exports, memory } = instantiate("tensor-core.wasm");
    const sumsBytes = 32 * this.pairs;
    const wBytes = this.rowBytes * k;
    memory.grow(Math.ceil((sumsBytes + wBytes + 16 * k) / PAGE_BYTES));
    this.addGroup = exports.addGroup as TensorCore["addGroup"];
    this.sums = new Float64Array(memory.buffer, 0, sumsBytes / 8);
    this.w = new Float32Array(memory.buffer, sumsBytes, wBytes / 4);
    this.x = new Float64Array(memory.buffer, sumsBytes + wBytes, 2 * k);
    this.outputs = new Float64Array(n);
    this.ideals = new Float64Array(n);
    this.totals = new Float32Array(n);

    this.wScales = outputScales(w, n, recipe.wCast);
    for (let row = 0; row < k; row++) {
      for (let column = 0; column < n; column++) {
        const place = (this.rowBytes / 4) * row + placeOf(column);
        store(w[row * n + column] / this.wScales[column], recipe.wCast, this.w, place, 2);
      }
    }

    this.promoted = recipe.kind === "fp8" && !recipe.fast;
    this.hasEpilogue = this.promoted || recipe.cast.scaling !== null;
    const accumulator = parseCast(recipe.acc16 ? "fp16" : "fp32");
    this.bias = bias.map((value) => round(value * scale, accumulator));
    this.initial = new Float64Array(this.sums.length);
    if (this.hasEpilogue) return;
    this.bias.forEach((value, column) => {
      this.initial[placeOf(column)] = value;
      this.initial[placeOf(column) + 2] = value;
    });
  }

  /** Computes (row × scale)·W + bias × scale. */
  multiply(row: Float64Array): void {
    const { cast } = this.recipe;
    const { xAmax, scale } = this.operands;
    const xScale = cast.scaling ? scaleOf(amaxOf(row, 0, row.length), xAmax, cast, scale) : 1;
    for (let index = 0; index < row.length; index++) store((row[index] * scale) / xScale, cast, this.x, 2 * index, 1);
    this.sums.set(this.initial);
    if (this.promoted) this.addPromoting(row.length);
    else this.add(0, row.length);
    this.finish(xScale);
  }

  /** What the rows so far rest on, and no recording confirms. */
  unconfirmed(): Unconfirmed[] {
    const { gpu, kind, cast } = this.recipe;
    const used: Record<Unconfirmed, boolean> = {
      "tf32-group": kind === "tf32",
      fp8: kind === "fp8",
      promotion: this.promoted,
      "lowest-exponent": this.metLowestExponent,
      epilogue: cast.scaling !== null || (this.promoted && this.bias.some((value) => value !== 0)),
    };
    return gpu.unconfirmed.filter((part) => used[part]);
  }

  /** Adds the products from `start` to `end` of K to the accumulators. */
  private add(start: number, end: number): void {
    const { x, w, pairs, rowBytes } = this;
    const { gpu, adder, acc16 } = this.recipe;
    const { minNormal, fractionBits, max } = acc16 ? FP16 : FP32;
    for (let first = start; first < end; first += adder.group) {
      const metLowest = this.addGroup(
        x.byteOffset + 16 * first,
        w.byteOffset + rowBytes * first,
        rowBytes,
        Math.min(adder.group, end - first),
        0,
        pairs,
        powerOfTwo(adder.termBits),
        powerOfTwo(acc16 ? gpu.lowestExponent.fp16 : gpu.lowestExponent.fp32),
        minNormal,
        powerOfTwo(-(adder.sumBits ?? fractionBits)),
        max,
        acc16,
      );
      if (metLowest) this.metLowestExponent = true;
    }
  }

  private addPromoting(k: number): void {
    const { sums, totals } = this;
    totals.fill(0);
    for (let start = 0; start < k; start += PROMOTION_LENGTH) {
      this.add(start, Math.min(start + PROMOTION_LENGTH, k));
      for (let column = 0; column < totals.length; column++) {
        totals[column] += sums[placeOf(column)];
        sums[placeOf(column)] = 0;
      }
    }
  }

  private finish(xScale: number): void {
    const { sums, totals, outputs, ideals, wScales, bias } = this;
    for (let column = 0; column < outputs.length; column++) {
      let ideal = sums[placeOf(column) + 2];
      let output = this.promoted ? totals[column] : sums[placeOf(column)];
      if (this.hasEpilogue) {
        const factor = xScale * wScales[column];
        ideal = ideal * factor + bias[column];
        output = Math.fround(Math.fround(output * factor) + bias[column]);
      }
      ideals[column] = ideal;
      // An operand that overflowed was not recorded: IEEE arithmetic says what it gives.
      outputs[column] = Number.isFinite(ideal) ? output : ideal;
    }
  }
}
