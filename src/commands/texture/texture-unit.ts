/** How an NVIDIA H100's texture unit filters linearly, with clamped edges. Axes are in the table's order: z, y, x. */
import type { Cast } from "../../numerics/casts.js";
import { round } from "../../numerics/rounder.js";

const WEIGHT_LEVELS = 256;

/** The texels around a point, in C order, and how far the point is toward the far one on each axis. */
interface Cell {
  corners: number[];
  fractions: number[];
}

/** Texel i lies at coordinate i. */
export function cellAt(point: ArrayLike<number>, shape: readonly number[]): Cell {
  let corners = [0];
  const fractions = shape.map((size, axis) => {
    const coordinate = Math.min(Math.max(point[axis], 0), size - 1);
    const near = Math.floor(coordinate);
    corners = corners.flatMap((corner) => [corner * size + near, corner * size + Math.min(near + 1, size - 1)]);
    return coordinate - near;
  });
  return { corners, fractions };
}

function split(weight: number, level: number, halfDown: boolean): [near: number, far: number] {
  const far = Math.floor((weight * level + WEIGHT_LEVELS / 2 - Number(halfDown)) / WEIGHT_LEVELS);
  return [weight - far, far];
}

/** The corners' weights: integers that add up to 256, split along z, then x, then y. */
export function cornerWeights(fractions: readonly number[]): number[] {
  const [x, y, z] = fractions.map((fraction) => Math.floor(fraction * WEIGHT_LEVELS + 0.5)).reverse();
  const planes = z === undefined ? [WEIGHT_LEVELS] : split(WEIGHT_LEVELS, z, false);
  return planes.flatMap((plane) => {
    const [nearX, farX] = split(plane, x, false);
    if (y === undefined) return [nearX, farX];
    const nearSide = split(nearX, y, true);
    const farSide = split(farX, y, false);
    return [nearSide[0], farSide[0], nearSide[1], farSide[1]];
  });
}

/** The unit's result has the texels' own format, rounded with ties away from zero. */
export function filterInHardware(texels: readonly number[], weights: readonly number[], texelCast: Cast): number {
  const sum = weights.reduce((total, weight, corner) => (weight === 0 ? total : total + weight * texels[corner]), 0);
  return round(sum / WEIGHT_LEVELS, { ...texelCast, rounding: "nearest-away" });
}

/** Interpolates along x, then y, then z. `narrow` rounds each operation. */
export function interpolate(
  texels: readonly number[],
  fractions: readonly number[],
  narrow: (value: number) => number,
): number {
  const values = [...texels];
  for (let axis = fractions.length - 1; axis >= 0; axis--) {
    const fraction = narrow(fractions[axis]);
    for (let index = 0; index < 2 ** axis; index++) {
      const near = values[2 * index];
      const far = values[2 * index + 1];
      // Two fused multiply-adds, as a kernel would write it.
      values[index] = fraction === 0 ? near : narrow(fraction * far + narrow(near - fraction * near));
    }
  }
  return values[0];
}
