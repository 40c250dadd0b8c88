import type { HeldTensor } from "../inputs/open-tensors.js";
import { addSquares, emptySum, rootMean } from "../numerics/square-sum.js";
import { InputError } from "../support/errors.js";
import { checkLimit, type Limit } from "../support/limits.js";
import { printable, quoted } from "../support/text.js";
import { countOf, indexAt, readNumbers } from "../tensor/values.js";

/** Such a tensor is held in memory, in float64 and once more as cast. */
const IN_MEMORY: Limit = {
  most: 2 ** 27,
  of: "values that this command holds in memory",
  hint: "Save a part of it.",
};

/** A tensor that is not held in memory is read this many values at a time. */
export const BATCH_LENGTH = 2 ** 18;

export function readFinite({ file, name, values }: HeldTensor, start: number, count: number): Float64Array {
  const numbers = readNumbers(values, start, new Float64Array(count));
  let index = 0;
  while (index < count && Number.isFinite(numbers[index])) index++;
  if (index === count) return numbers;
  throw new InputError(
    `${quoted(name)} in ${printable(file)} holds ${numbers[index]} at [${indexAt(values, start + index).join(", ")}], so there is no exact result to compare with.\n` +
      "Scan it to count its NaN and Inf.",
  );
}

function checkFitsInMemory({ file, name, values }: HeldTensor): void {
  checkLimit(`${quoted(name)} in ${printable(file)}`, IN_MEMORY, countOf(values));
}

export function readWhole(tensor: HeldTensor): Float64Array {
  checkFitsInMemory(tensor);
  return readFinite(tensor, 0, countOf(tensor.values));
}

/** A few rows at a time go straight to their places, so the matrix is not held twice. */
export function readTransposed(matrix: HeldTensor): Float64Array {
  checkFitsInMemory(matrix);
  const [rows, columns] = matrix.values.shape;
  const transposed = new Float64Array(rows * columns);
  const batchRows = Math.ceil(BATCH_LENGTH / columns);
  for (let first = 0; first < rows; first += batchRows) {
    const count = Math.min(batchRows, rows - first);
    const batch = readFinite(matrix, first * columns, count * columns);
    for (let column = 0; column < columns; column++)
      for (let row = 0; row < count; row++) transposed[column * rows + first + row] = batch[row * columns + column];
  }
  return transposed;
}

/** The RMS, and the largest magnitude with its place. It also refuses a NaN or Inf anywhere. */
export function survey(tensor: HeldTensor): { rms: number; amax: number; at: number } {
  const count = countOf(tensor.values);
  const energy = emptySum();
  let amax = 0;
  let at = 0;
  for (let start = 0; start < count; start += BATCH_LENGTH) {
    const numbers = readFinite(tensor, start, Math.min(BATCH_LENGTH, count - start));
    for (let index = 0; index < numbers.length; index++) {
      const magnitude = Math.abs(numbers[index]);
      addSquares(energy, magnitude, 1);
      if (magnitude > amax) {
        amax = magnitude;
        at = start + index;
      }
    }
  }
  return { rms: rootMean(energy, count), amax, at };
}
