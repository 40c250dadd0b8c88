/** Which of a tensor's numbers share a scale. A group, a row and the whole tensor are tiles that are one row high. */
import type { Scaling } from "./formats.js";

/** The numbers, in logical order, as a stack of matrices, each cut into tiles. The tiles at its edges may be short. */
export interface Tiling {
  rowLength: number;
  /** Of one matrix. */
  rowCount: number;
  tileWidth: number;
  tileHeight: number;
}

export interface Range {
  start: number;
  end: number;
}

/** A row is the last axis. With four or more axes (a convolution) it is everything after the first. */
export function rowLengthOf(shape: readonly number[]): number {
  return shape.slice(shape.length >= 4 ? 1 : -1).reduce((length, size) => length * size, 1);
}

/** `parts` is the count of numbers in an element: 2 if it is complex. */
export function tilingOf(shape: readonly number[], parts: number, { rows, columns }: Scaling): Tiling {
  if (rows === Infinity) {
    const count = shape.reduce((length, size) => length * size, parts);
    return { rowLength: count, rowCount: 1, tileWidth: count, tileHeight: 1 };
  }
  const rowLength = parts * (rows === 1 ? rowLengthOf(shape) : (shape.at(-1) ?? 1));
  const rowCount = rows === 1 ? 1 : (shape.at(-2) ?? 1);
  return { rowLength, rowCount, tileWidth: Math.min(columns, rowLength), tileHeight: Math.min(rows, rowCount) };
}

/** Tiles are numbered in logical order. */
export function tileAt({ rowLength, rowCount, tileWidth, tileHeight }: Tiling, position: number): number {
  const row = Math.floor(position / rowLength);
  const tileRow =
    Math.floor(row / rowCount) * Math.ceil(rowCount / tileHeight) + Math.floor((row % rowCount) / tileHeight);
  return tileRow * Math.ceil(rowLength / tileWidth) + Math.floor((position % rowLength) / tileWidth);
}

export function tileCount(tiling: Tiling, count: number): number {
  return count > 0 ? tileAt(tiling, count - 1) + 1 : 0;
}

/** The shortest range around `position` that cuts no tile: a group, or the rows of tiles that stand side by side. */
export function bandAt({ rowLength, rowCount, tileWidth, tileHeight }: Tiling, position: number): Range {
  const column = position % rowLength;
  if (tileHeight === 1) {
    const start = position - (column % tileWidth);
    return { start, end: Math.min(start + tileWidth, position - column + rowLength) };
  }
  const row = Math.floor(position / rowLength) % rowCount;
  const rowsAbove = row % tileHeight;
  const start = position - column - rowsAbove * rowLength;
  return { start, end: start + Math.min(tileHeight, rowCount - row + rowsAbove) * rowLength };
}

export function longestBand(tiling: Tiling): number {
  return bandAt(tiling, 0).end;
}

/** The shortest range that holds `start` to `end`, and cuts no tile. */
export function wholeBands(tiling: Tiling, start: number, end: number): Range {
  return { start: bandAt(tiling, start).start, end: bandAt(tiling, end - 1).end };
}

/** Visits the stretches of `count` numbers that each lie in one tile. `from` and `to` are counted from `start`. */
export function forEachRun(
  tiling: Tiling,
  start: number,
  count: number,
  visit: (from: number, to: number, tile: number) => void,
): void {
  const { rowLength, tileWidth } = tiling;
  for (let from = 0; from < count; ) {
    const column = (start + from) % rowLength;
    const rowEnd = Math.min(from + rowLength - column, count);
    let tile = tileAt(tiling, start + from);
    for (let to = from + tileWidth - (column % tileWidth); from < rowEnd; to += tileWidth) {
      visit(from, Math.min(to, rowEnd), tile++);
      from = Math.min(to, rowEnd);
    }
  }
}
