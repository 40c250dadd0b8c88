/** Runs Y = X·W + bias on the tensor-core model, row by row, beside the float64 product. */

import { addSquares, emptySum } from "../numerics/square-sum.js";
import { Deviation, type OutputError } from "./deviation.js";
import { type Recipe, TensorCore } from "./tensor-core.js";

export interface Product {
  /** X's rows, the same ones each time. */
  rows(): Iterable<Float64Array>;
  /** K rows of N. */
  w: Float64Array;
  bias: Float64Array;
  /** X and the bias are multiplied by it, and Y is divided by it. */
  scale: number;
  /** The first rows of the exact product. It starts empty. */
  exactRows: Float64Array[];
}

export interface ProductFigures {
  overflow: number;
  underflow: number;
  /** `operands` and `accumulation` are L2 errors too: of casting alone, and of the summing after it. */
  error: (OutputError & { operands: number; accumulation: number }) | null;
}

/** Up to this many exact outputs are kept from one cast for the next. */
const MOST_KEPT_OUTPUTS = 2 ** 22;

function exactRow(row: Float64Array, { w, bias }: Product): Float64Array {
  const sums = new Float64Array(bias.length);
  for (let index = 0; index < row.length; index++) {
    const factor = row[index];
    const start = index * sums.length;
    for (let column = 0; column < sums.length; column++) sums[column] += factor * w[start + column];
  }
  for (let column = 0; column < sums.length; column++) sums[column] += bias[column];
  return sums;
}

/** Yields each row of Y, and returns the figures. */
export function* simulateProduct(product: Product, recipe: Recipe): Generator<Float32Array, ProductFigures> {
  const { rows, w, bias, scale, exactRows } = product;
  const core = new TensorCore(
    w,
    bias.map((value) => value * scale),
    recipe,
  );
  const deviation = new Deviation();
  const operands = emptySum();
  const accumulation = emptySum();
  let done = 0;
  for (const row of rows()) {
    const exact = exactRows[done++] ?? exactRow(row, product);
    if (done > exactRows.length && done * (bias.length + 32) <= MOST_KEPT_OUTPUTS) exactRows.push(exact);
    core.multiply(row, scale);
    const results = new Float32Array(bias.length);
    for (let column = 0; column < bias.length; column++) {
      const result = core.output(column) / scale;
      const ideal = core.ideal(column) / scale;
      results[column] = result;
      deviation.add(result, exact[column]);
      if (deviation.overflow > 0) continue;
      addSquares(operands, Math.abs(ideal - exact[column]), 1);
      addSquares(accumulation, Math.abs(result - ideal), 1);
    }
    yield results;
  }
  const summary = deviation.summary();
  const error = summary && {
    ...summary,
    operands: deviation.relative(operands),
    accumulation: deviation.relative(accumulation),
  };
  return { overflow: deviation.overflow, underflow: deviation.underflow, error };
}
