/** A sum of squares, kept as scale² × sum so that it neither overflows near 1e200 nor vanishes near 1e-200. */
import { floorLog2, powerOfTwo } from "./powers.js";

export interface SquareSum {
  /** A power of two, so that rescaling loses nothing; 0 while the sum is empty. */
  scale: number;
  sum: number;
}

export function emptySum(): SquareSum {
  return { scale: 0, sum: 0 };
}

/** Adds `times` × size². */
export function addSquares(total: SquareSum, size: number, times: number): void {
  if (size === 0 || times === 0) return;
  if (size >= 2 * total.scale) {
    const scale = powerOfTwo(floorLog2(size));
    const shrink = total.scale / scale;
    total.sum *= shrink * shrink;
    total.scale = scale;
  }
  const ratio = size / total.scale;
  total.sum += ratio * ratio * times;
}

export function addSum(total: SquareSum, { scale, sum }: SquareSum): void {
  addSquares(total, scale, sum);
}

export function rootMean({ scale, sum }: SquareSum, count: number): number {
  return sum === 0 ? 0 : scale * Math.sqrt(sum / count);
}

/** ‖part‖ / ‖whole‖, and 0 when the part is. */
export function normRatio(part: SquareSum, whole: SquareSum): number {
  if (part.sum === 0) return 0;
  return whole.sum === 0 ? Infinity : (part.scale / whole.scale) * Math.sqrt(part.sum / whole.sum);
}
