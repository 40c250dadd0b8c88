/** Runs Y = X·W + bias on the tensor-core model, row by row, beside the float64 product. */
import { castOperands, initialAccumulator, multiplyAccumulate, type Recipe } from "../hardware/tensor-core.js";
import { addSquares, emptySum } from "../numerics/square-sum.js";
import { Deviation, type OutputError } from "./deviation.js";

export interface Product {
  rows: Iterable<Float64Array>;
  /** W's columns, one after another. */
  columns: Float64Array;
  bias: Float64Array;
  /** X and the bias are multiplied by it, and Y is divided by it. */
  scale: number;
}

export interface ProductFigures {
  overflow: number;
  underflow: number;
  /** `operands` and `accumulation` are L2 errors too: of casting alone, and of the summing after it. */
  error: (OutputError & { operands: number; accumulation: number }) | null;
}

function exactDot(row: Float64Array, columns: Float64Array, start: number): number {
  let sum = 0;
  for (let index = 0; index < row.length; index++) sum += row[index] * columns[start + index];
  return sum;
}

/** The same as `exactDot`. One function for both kinds of array would run at half the speed. */
function castDot(row: Float32Array, columns: Float32Array, start: number): number {
  let sum = 0;
  for (let index = 0; index < row.length; index++) sum += row[index] * columns[start + index];
  return sum;
}

/** Yields each row of Y, and returns the figures. */
export function* simulateProduct(
  { rows, columns, bias, scale }: Product,
  recipe: Recipe,
): Generator<Float32Array, ProductFigures> {
  const w = castOperands(columns, recipe);
  const initial = bias.map((value) => initialAccumulator(value * scale, recipe));
  const [deviation, operands, accumulation] = [new Deviation(), emptySum(), emptySum()];
  for (const row of rows) {
    const x = castOperands(scale === 1 ? row : row.map((value) => value * scale), recipe);
    const results = new Float32Array(bias.length);
    for (let column = 0; column < bias.length; column++) {
      const start = column * row.length;
      const exact = exactDot(row, columns, start) + bias[column];
      const ideal = (castDot(x.values, w.values, start) + initial[column]) / scale;
      // An operand that overflowed was not recorded. IEEE arithmetic says what it gives.
      const result = Number.isFinite(ideal) ? multiplyAccumulate(x, w, start, initial[column], recipe) / scale : ideal;
      results[column] = result;
      deviation.add(result, exact);
      if (deviation.overflow > 0) continue;
      addSquares(operands, Math.abs(ideal - exact), 1);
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
