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

/** How much closer each value is than with the scale and offset of least squares: from −1, to 1 where it is exact. */
function gainsOf({ reference, other }: Run): Float64Array {
  const [referenceMean, otherMean] = [reference, other].map(meanOf);
  const centred = other.map((value) => value - otherMean);
  const slope = meanOf(centred.map((value, at) => value * reference[at])) / meanOf(centred.map((value) => value ** 2));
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

export class Importance {
  /** By the position of the first run that was read for them. */
  private readonly important = new Map<number, number[]>();

  constructor(
    private readonly reference: Values,
    private readonly other: Values,
  ) {}

  private runAt(start: number): Run {
    const run = { reference: new Float64Array(RUN), other: new Float64Array(RUN), steps: new Float32Array(RUN) };
    readNumbers(this.reference, start, run.reference);
    readNumbers(this.other, start, run.other);
    readSteps(this.other, start, run.steps);
    return run;
  }

  /** Each expert of a stack has importances of its own, so only the rows of the same matrix are read. */
  private importantAt(start: number): number[] {
    const [columns, rows = 1] = this.other.shape.toReversed();
    const row = Math.floor(start / columns) % rows;
    const length = Math.min(rows, MOST_ROWS);
    const firstRow = Math.min(row - (row % length), rows - length);
    const first = start - (row - firstRow) * columns;
    const found =
      this.important.get(first) ??
      importantAmong(Array.from({ length }, (_, index) => this.runAt(first + index * columns)));
    this.important.set(first, found);
    return found;
  }

  /** Whether the run from `start` has its scale fitted to an important column. */
  explains(start: number): boolean {
    const run = this.runAt(start);
    const { reference, other, steps } = run;
    const errors = reference.map((value, at) => Math.abs(other[at] - value));
    const meanSquare = (values: Float64Array): number => meanOf(values.map((value) => value ** 2));
    if (meanSquare(errors) > MOST_ERROR_SHARE * meanSquare(reference)) return false;
    const gains = gainsOf(run);
    return this.importantAt(start).some(
      (at) => other[at] !== 0 && gains[at] > 0 && errors[at] < KEPT_STEPS * steps[at],
    );
  }
}
