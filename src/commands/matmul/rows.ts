/** Which rows of X are multiplied: all of them, or a sample if that would take too long. */

import type { HeldTensor } from "../../inputs/open-tensors.js";
import { BATCH_LENGTH, readFinite } from "../../measure/operands.js";
import { seededRandom } from "../../numerics/random.js";
import { countOf } from "../../tensor/values.js";

/** Multiply-adds, over all the casts, that take about ten seconds. A count, and not a clock, keeps the result repeatable. */
export const WORK_BUDGET = 1.5e9;
/** What an operand or an output costs besides, and what a row does, in multiply-adds. */
const WORK_PER_VALUE = 8;
const WORK_PER_ROW = 800;
const FEWEST_SAMPLED_ROWS = 4;

export function affordableRows(k: number, n: number, casts: number, workBudget: number): number {
  const perRow = casts * (k * n + WORK_PER_VALUE * (k + n) + WORK_PER_ROW);
  return Math.max(Math.floor(workBudget / perRow), FEWEST_SAMPLED_ROWS);
}

export function* everyRow(x: HeldTensor, k: number): Generator<Float64Array> {
  const total = countOf(x.values) / k;
  const batchRows = Math.ceil(BATCH_LENGTH / k);
  for (let first = 0; first < total; first += batchRows) {
    const batch = readFinite(x, first * k, Math.min(batchRows, total - first) * k);
    for (let start = 0; start < batch.length; start += k) yield batch.subarray(start, start + k);
  }
}

/** One row from each of `count` equal stretches, so that every part of a batch has its say. `wanted` is among them. */
export function* sampledRows(x: HeldTensor, k: number, count: number, wanted: number): Generator<Float64Array> {
  const total = countOf(x.values) / k;
  const random = seededRandom(1);
  for (let stretch = 0; stretch < count; stretch++) {
    const first = Math.floor((stretch * total) / count);
    const end = Math.floor(((stretch + 1) * total) / count);
    const drawn = first + Math.floor(random() * (end - first));
    yield readFinite(x, (wanted >= first && wanted < end ? wanted : drawn) * k, k);
  }
}

/** No output of any row, nor any partial sum, is larger than this, by the Cauchy–Schwarz inequality. */
export function outputBound(rows: Iterable<Float64Array>, w: Float64Array, bias: Float64Array): number {
  let longestRow = 0;
  for (const row of rows) {
    let squares = 0;
    for (const value of row) squares += value * value;
    longestRow = Math.max(longestRow, squares);
  }
  const columns = new Float64Array(bias.length);
  for (let index = 0; index < w.length; index++) columns[index % columns.length] += w[index] * w[index];
  return columns.reduce((most, squares, at) => Math.max(most, Math.sqrt(longestRow * squares) + Math.abs(bias[at])), 0);
}
