/** How an NVIDIA H100's tensor cores add up a product. It reproduces the recordings in fixtures/hardware bit for bit. */
import { type Cast, parseCast } from "../numerics/casts.js";
import { FP16, FP32 } from "../numerics/formats.js";
import { floorLog2, powerOfTwo } from "../numerics/powers.js";
import { round } from "../numerics/rounder.js";
import { instantiate } from "../support/package.js";

/** How many products are added at once, for each operand format. */
export const GROUP_LENGTHS: Record<string, number> = { fp16: 16, bf16: 16, tf32: 4 };
const PAGE_BYTES = 2 ** 16;

export interface Recipe {
  id: string;
  /** What is done to X and W. */
  cast: Cast;
  /** Whether the accumulator is FP16, and not float32. */
  acc16: boolean;
}

/** The kernel keeps outputs in pairs, each pair followed by two more figures about it. */
function placeOf(column: number): number {
  return 2 * column - (column % 2);
}

export class TensorCore {
  private readonly addGroup: (...parameters: (number | boolean)[]) => void;
  private readonly pairs: number;
  private readonly x: Float32Array;
  private readonly w: Float32Array;
  private readonly sums: Float64Array;
  private readonly initial: Float64Array;

  /** `w` is K rows of N, and `bias` has N values. */
  constructor(
    w: Float64Array,
    bias: Float64Array,
    private readonly recipe: Recipe,
  ) {
    const n = bias.length;
    const k = w.length / bias.length;
    this.pairs = Math.ceil(n / 2);
    const { exports, memory } = instantiate("tensor-core.wasm");
    const sumsBytes = 32 * this.pairs;
    const wBytes = 16 * this.pairs * k;
    memory.grow(Math.ceil((sumsBytes + wBytes + 8 * k) / PAGE_BYTES));
    this.addGroup = exports.addGroup as TensorCore["addGroup"];
    this.sums = new Float64Array(memory.buffer, 0, sumsBytes / 8);
    this.w = new Float32Array(memory.buffer, sumsBytes, wBytes / 4);
    this.x = new Float32Array(memory.buffer, sumsBytes + wBytes, 2 * k);
    for (let row = 0; row < k; row++) {
      for (let column = 0; column < n; column++)
        this.store(w[row * n + column], this.w, 4 * this.pairs * row + placeOf(column), 2);
    }
    const accumulator = parseCast(recipe.acc16 ? "fp16" : "fp32");
    this.initial = new Float64Array(this.sums.length);
    bias.forEach((value, column) => {
      this.initial[placeOf(column)] = round(value, accumulator);
      this.initial[placeOf(column) + 2] = this.initial[placeOf(column)];
    });
  }

  /** A subnormal has the smallest normal exponent: the hardware does not renormalise. A zero has none. */
  private store(number: number, operands: Float32Array, index: number, toOctave: number): void {
    const { cast } = this.recipe;
    const value = round(number, cast);
    operands[index] = value;
    operands[index + toOctave] = value === 0 ? 0 : powerOfTwo(Math.max(floorLog2(value), cast.format.minExponent));
  }

  /** Computes (row × scale)·W + bias. */
  multiply(row: Float64Array, scale: number): void {
    const { x, w, sums, pairs } = this;
    const { cast, acc16 } = this.recipe;
    const { minNormal, fractionBits, max } = acc16 ? FP16 : FP32;
    for (let index = 0; index < row.length; index++) this.store(row[index] * scale, x, 2 * index, 1);
    sums.set(this.initial);
    const groupLength = GROUP_LENGTHS[cast.name];
    for (let first = 0; first < row.length; first += groupLength) {
      const length = Math.min(groupLength, row.length - first);
      this.addGroup(
        x.byteOffset + 8 * first,
        w.byteOffset + 16 * pairs * first,
        length,
        0,
        pairs,
        minNormal,
        powerOfTwo(-fractionBits),
        max,
        acc16,
      );
    }
  }

  /** An output of the last row, with the same terms added in float64. */
  ideal(column: number): number {
    return this.sums[placeOf(column) + 2];
  }

  /** An output of the last row. An operand that overflowed was not recorded: IEEE arithmetic says what it gives. */
  output(column: number): number {
    return Number.isFinite(this.ideal(column)) ? this.sums[placeOf(column)] : this.ideal(column);
  }
}
