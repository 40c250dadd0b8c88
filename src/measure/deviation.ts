/** How far simulated outputs are from exact ones. */
import { addSquares, emptySum, normRatio, type SquareSum } from "../numerics/square-sum.js";

export interface OutputError {
  l2: number;
  /** The largest relative error. Where terms cancel it can be far above 1. */
  max: number;
  /** The largest absolute error. */
  maxAbs: number;
}

export class Deviation {
  /** Outputs that became Inf or NaN. */
  overflow = 0;
  /** Outputs that became zero, and should not be. */
  underflow = 0;
  private readonly energy = emptySum();
  private readonly error = emptySum();
  private max = 0;
  private maxAbs = 0;

  add(result: number, exact: number): void {
    if (!Number.isFinite(result - exact)) {
      this.overflow++;
      return;
    }
    const error = Math.abs(result - exact);
    addSquares(this.energy, Math.abs(exact), 1);
    addSquares(this.error, error, 1);
    this.maxAbs = Math.max(this.maxAbs, error);
    if (exact === 0) return;
    this.max = Math.max(this.max, Math.min(error / Math.abs(exact), Number.MAX_VALUE));
    if (result === 0) this.underflow++;
  }

  /** The size of some error beside the exact outputs. Where those are all zero, any error counts as 1. */
  relative(error: SquareSum): number {
    const ratio = normRatio(error, this.energy);
    return ratio === Infinity ? 1 : ratio;
  }

  /** Null after an overflow. */
  summary(): OutputError | null {
    return this.overflow > 0 ? null : { l2: this.relative(this.error), max: this.max, maxAbs: this.maxAbs };
  }
}
