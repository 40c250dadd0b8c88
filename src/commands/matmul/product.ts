/** Runs Y = X·W + bias on the tensor-core model, row by row, beside the float64 product. */

import { bytesOf } from "../../bytes/source.js";
import { Deviation, type OutputError } from "../../measure/deviation.js";
import { amaxOf } from "../../numerics/scaling.js";
import { addSquares, emptySum } from "../../numerics/square-sum.js";
import type { Unconfirmed } from "./gpus.js";
import type { Recipe } from "./recipes.js";
import { type Operands, tensorCore } from "./tensor-core.js";

interface Product extends Operands {
  /** X's rows, the same ones each time. */
  rows(): Iterable<Float64Array>;
  /** The first rows of the exact product. It starts empty. */
  exactRows: Float64Array[];
  /** The largest magnitude in all the exact rows so far. */
  outputAmax: number;
}

export interface ProductStats {
  overflow: number;
  /** Of those, the outputs whose operands were all in range. */
  accumulatorOverflow: number;
  underflow: number;
  /** `operands` and `accumulation` are L2 errors too: of casting alone, and of the summing after it. */
  error: (OutputError & { operands: number; accumulation: number }) | null;
  unconfirmed: Unconfirmed[];
}

/** Up to this many exact outputs are kept from one cast for the next. */
const MOST_KEPT_OUTPUTS = 2 ** 22;
/** What an array takes besides its values, counted in outputs. */
const ROW_OVERHEAD = 32;

function exactRow(row: Float64Array, product: Product): Float64Array {
  const { w, bias } = product;
  const sums = new Float64Array(bias.length);
  for (let index = 0; index < row.length; index++) {
    const factor = row[index];
    const start = index * sums.length;
    for (let column = 0; column < sums.length; column++) sums[column] += factor * w[start + column];
  }
  for (let column = 0; column < sums.length; column++) sums[column] += bias[column];
  product.outputAmax = Math.max(product.outputAmax, amaxOf(sums, 0, sums.length));
  return sums;
}

/** Yields each row of Y, divided by the loss scale, and after the last adds the recipe's entry to `stats`. */
export function* simulateProduct(
  product: Product,
  recipe: Recipe,
  stats: Record<string, ProductStats>,
): Generator<Uint8Array> {
  const { rows, bias, scale, exactRows } = product;
  const core = tensorCore(product, recipe);
  const deviation = new Deviation();
  const operands = emptySum();
  const accumulation = emptySum();
  let accumulatorOverflow = 0;
  let done = 0;
  for (const row of rows()) {
    const exact = exactRows[done++] ?? exactRow(row, product);
    if (done > exactRows.length && done * (bias.length + ROW_OVERHEAD) <= MOST_KEPT_OUTPUTS) exactRows.push(exact);
    core.multiply(row);
    const results = new Float32Array(bias.length);
    for (let column = 0; column < bias.length; column++) {
      const result = core.outputs[column] / scale;
      const ideal = core.ideals[column] / scale;
      results[column] = result;
      deviation.add(result, exact[column]);
      if (!Number.isFinite(result) && Number.isFinite(ideal)) accumulatorOverflow++;
      if (deviation.overflow > 0) continue;
      addSquares(operands, Math.abs(ideal - exact[column]), 1);
      addSquares(accumulation, Math.abs(result - ideal), 1);
    }
    yield bytesOf(results);
  }
  const summary = deviation.summary();
  const error = summary && {
    ...summary,
    operands: deviation.relative(operands),
    accumulation: deviation.relative(accumulation),
  };
  const { overflow, underflow } = deviation;
  stats[recipe.id] = { overflow, accumulatorOverflow, underflow, error, unconfirmed: core.unconfirmed() };
}
