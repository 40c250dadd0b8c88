/** Which values share each of a weight's scales. */

import { isRecord } from "../../support/collections.js";
import type { Tile } from "../../tensor/packed/parts.js";
import { isSize, product, sameShape } from "../../tensor/shape.js";

/** Without a config, tiles are taken to be square. Only one power of two can then give a grid of more than one. */
const USUAL_TILES = [16, 32, 64, 128, 256].map((size) => ({ rows: size, columns: size }));

/** The `weights` of the compressed-tensors config's groups that name the layer, or else of all. */
export function weightSettings(config: Record<string, unknown>, layer: string): Record<string, unknown>[] {
  const groups = isRecord(config.config_groups) ? Object.values(config.config_groups).filter(isRecord) : [];
  const all = groups.filter(({ weights }) => isRecord(weights));
  const named = all.filter(({ targets }) => Array.isArray(targets) && targets.includes(layer));
  return (named.length > 0 ? named : all).map(({ weights }) => weights).filter(isRecord);
}

/** Undefined for anything but two lengths. */
export function tileOf(size: unknown): Tile | undefined {
  const isTile = Array.isArray(size) && size.length === 2 && size.every((length) => isSize(length) && length > 0);
  return isTile ? { rows: size[0], columns: size[1] } : undefined;
}

export function statedBlocks(config: Record<string, unknown>, settings: Record<string, unknown>[]): Tile[] {
  const sizes = settings.flatMap(({ block_structure, group_size }) => [block_structure, [1, group_size]]);
  return [config.weight_block_size, ...sizes].flatMap((size) => tileOf(size) ?? []);
}

/**
 * Undefined if scales of shape `grid` do not fit a weight of this shape. Blocks at the edges are short, so dividing the
 * shapes does not give a tile: DeepSeek-V3 has 576 rows in 5 tiles of 128.
 */
export function blockOf(shape: number[], grid: number[], stated: Tile[]): Tile | undefined {
  const [rows, columns] = shape.slice(-2);
  const leading = shape.slice(0, -2);
  const sizesOf = (sizes: number[]): number[] => sizes.filter((size) => size !== 1);
  // ModelOpt saves a row's scale without a last axis, and a tile's with two more.
  const fits = (block: Tile): boolean => {
    const wanted = [...leading, Math.ceil(rows / block.rows), Math.ceil(columns / block.columns)];
    return grid.length === shape.length ? sameShape(grid, wanted) : sameShape(sizesOf(grid), sizesOf(wanted));
  };
  const whole = { rows, columns };
  const fromConfig = stated.find(fits);
  if (fromConfig) return fromConfig;
  if (product(grid) === 1) return whole;
  const groups = grid.length === shape.length ? grid[grid.length - 1] : 1;
  const evenGroups = groups > 0 && columns % groups === 0 ? [{ rows: 1, columns: columns / groups }] : [];
  return [whole, ...evenGroups, ...(stated.length > 0 ? [] : USUAL_TILES)].find(fits);
}
