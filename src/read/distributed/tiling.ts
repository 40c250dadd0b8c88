/** Whether boxes cover a grid, each place once. */

interface Box {
  offsets: readonly number[];
  sizes: readonly number[];
}

/** On how many axes a box stops short of the grid's end. Checking it costs 2 to this power. */
export function cutAxes({ offsets, sizes }: Box, grid: readonly number[]): number {
  return grid.filter((size, axis) => offsets[axis] + sizes[axis] < size).length;
}

/**
 * Along one axis, the cover rises by one where a box starts and falls by one where it ends. Over several axes these steps
 * multiply, to ±1 at each of the box's corners. The cover is 1 everywhere just when all steps inside the grid cancel but
 * the one at its origin, so no two boxes need be compared.
 */
export function tiles(boxes: readonly Box[], grid: readonly number[]): boolean {
  if (grid.includes(0)) return boxes.length === 0;
  const steps = new Map([[grid.map(() => "0,").join(""), -1]]);
  const addCorners = (box: Box, axis: number, corner: string, sign: number): void => {
    if (axis === grid.length) {
      const step = (steps.get(corner) ?? 0) + sign;
      if (step === 0) steps.delete(corner);
      else steps.set(corner, step);
      return;
    }
    const end = box.offsets[axis] + box.sizes[axis];
    addCorners(box, axis + 1, `${corner}${box.offsets[axis]},`, sign);
    if (end < grid[axis]) addCorners(box, axis + 1, `${corner}${end},`, -sign);
  };
  for (const box of boxes) {
    if (grid.some((size, axis) => box.offsets[axis] + box.sizes[axis] > size)) return false;
    addCorners(box, 0, "", 1);
  }
  return steps.size === 0;
}
