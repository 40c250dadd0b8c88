/**
 * With an importance matrix, llama.cpp fits a block's scale to its important columns, at any cost to the others. Such a
 * block is as far off as one with a wrong scale. But the important columns are the same in every row, so they show:
 * row after row, the stored scale suits them better than the one that is best for the whole block.
 */

import { readNumbers, readSteps, type Values } from "../../tensor/values.js";

/** The values that share a scale in most of GGML's types. */
export const RUN = 32;
/** The rows that are read to find a run's important columns. */
const MOST_ROWS = 512;
/** By how many standard errors an important column gains. Any other loses on average, so few pass by chance. */
const STANDARD_ERRORS = 3;
/** A fit leaves an important value nearest to its own code. A halved scale moves it by a whole step or more. */
const KEPT_STEPS = 1 / 2;
/** Fitting a code of 1 changes a scale by up to half, which costs a quarter of the run's squares. Doubling costs all. */
const MOST_ERROR_SHARE = 1 / 2;

interface Run {
  reference: Float64Array;
  other: Float64Array;
  steps: Float32Array;
}

function meanOf(values: Float64Array): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

function meanSquareOf(values: Float64Array): number {
  return meanOf(values.map((value) => value ** 2));
}

/** How much closer each value is than with the scale and offset of least squares: from −1, to 1 where it is exact. */
function gainsOf({ reference, other }: Run): Float64Array {
  const [referenceMean, otherMean] = [reference, other].map(meanOf);
  const centred = other.map((value) => value - otherMean);
  const slope = meanOf(centred.map((value, at) => value * reference[at])) / meanSquareOf(centred);
  return reference.map((value, at) => {
    const refitted = Math.abs(referenceMean + slope * centred[at] - value);
    const stored = Math.abs(other[at] - value);
    return (refitted - stored) / (refitted + stored);
  });
}

function importantAmong(runs: Run[]): number[] {
  const columns = Array.from({ length: RUN }, (_, column) => ({ column, sum: 0, squares: 0 }));
  for (const run of runs) {
    const gains = gainsOf(run);
    // Plain quantisers fit these too.
    const anchors = [0, Math.min(...run.other), Math.max(...run.other)];
    for (const tally of columns) {
      const gain = gains[tally.column];
      if (anchors.includes(run.other[tally.column]) || !Number.isFinite(gain)) continue;
      tally.sum += gain;
      tally.squares += gain * gain;
    }
  }
  return columns.filter(({ sum, squares }) => sum > STANDARD_ERRORS * Math.sqrt(squares)).map(({ column }) => column);
}

/** Gives a test of whether the run from `start` has its scale fitted to an important column. */
export function importanceTest(original: Values, quantised: Values): (start: number) => boolean {
  const [columns, rows = 1] = quantised.shape.toReversed();
  const length = Math.min(rows, MOST_ROWS);
  const importantByFirstRun = new Map<number, number[]>();
  const runAt = (start: number): Run => {
    const steps = new Float32Array(RUN);
    readSteps(quantised, start, steps);
    const [reference, other] = [original, quantised].map((values) => readNumbers(values, start, new Float64Array(RUN)));
    return { reference, other, steps };
  };
  return (start) => {
    const run = runAt(start);
    const { reference, other, steps } = run;
    const errors = reference.map((value, at) => Math.abs(other[at] - value));
    if (meanSquareOf(errors) > MOST_ERROR_SHARE * meanSquareOf(reference)) return false;
    // Each expert of a stack has importances of its own, so only the rows of the same matrix are read.
    const row = Math.floor(start / columns) % rows;
    const firstRow = Math.min(row - (row % length), rows - length);
    const first = start - (row - firstRow) * columns;
    const important =
      importantByFirstRun.get(first) ??
      importantAmong(Array.from({ length }, (_, index) => runAt(first + index * columns)));
    importantByFirstRun.set(first, important);
    const gains = gainsOf(run);
    return important.some((at) => other[at] !== 0 && gains[at] > 0 && errors[at] < KEPT_STEPS * steps[at]);
  };
}
