/** The formats of compressed-tensors that are not rows of codes: sparse bitmasks, LUT-B and Marlin 2:4. */

import { LUT_PARTS, MARLIN_PARTS, PRUNING, partName } from "../../model/quantised.js";
import { LIMITS } from "../../support/limits.js";
import { grouped, shapeText } from "../../support/text.js";
import { FLOAT32, isInteger } from "../../tensor/dtypes.js";
import { BITMASK, countKept, type Masked } from "../../tensor/packed/bitmask.js";
import { CODEBOOK, type Codebook, ENTRIES, INDEX_BITS, LARGEST_TILE } from "../../tensor/packed/codebook.js";
import { GROUP_SIZE, MARLIN, type Marlin, TILE } from "../../tensor/packed/marlin.js";
import { damagedPart, type Part, type Tile } from "../../tensor/packed/parts.js";
import { isSize, product, sameShape } from "../../tensor/shape.js";
import { readNumbers } from "../../tensor/values.js";
import { tileOf, weightSettings } from "./config.js";
import { type Layer, quantisedWith } from "./layers.js";

/** `needed` follows "and should be". */
function misfit(part: Part, needed: string): Error {
  const { shape, dtype } = part.values;
  return damagedPart(part, `is ${shapeText(shape)} of ${dtype.name}, and should be ${needed}`);
}

function checkPart(part: Part, dtype: string, shape: number[]): void {
  if (part.values.dtype.name !== dtype || !sameShape(part.values.shape, shape))
    throw misfit(part, `${shapeText(shape)} of ${dtype}`);
}

function recordedShape(part: Part): number[] {
  const { values } = part;
  const axes = product(values.shape);
  if (!isInteger(values.dtype) || axes === 0 || axes > LIMITS.axes.most) throw misfit(part, "a few integers");
  const shape = [...readNumbers(values, 0, new Float64Array(axes))];
  if (!shape.every(isSize)) throw damagedPart(part, `holds ${shapeText(shape)}, which is no shape`);
  return shape;
}

/** `isRead` is false for a tensor that is only named, which is spared the pass over its mask. */
export function sparseTensor(layer: Layer, leaf: string, isRead: boolean): Masked {
  const kept = layer.part(leaf);
  const mask = layer.part(partName(leaf, "bitmask"));
  const recorded = layer.part(partName(leaf, "shape"));
  const offsets = layer.optionalPart(partName(leaf, "row_offsets"));
  const { dtype } = kept.values;
  if (dtype.kind === "complex") throw quantisedWith("complex values");
  const shape = recordedShape(recorded);
  const columns = shape[shape.length - 1];
  checkPart(mask, "uint8", shape.with(-1, Math.ceil(columns / 8)));
  if (offsets) checkPart(offsets, "int64", shape.slice(0, -1));
  // Only in a matrix are the library's offsets those of the rows. It sums along the first axis, and never reads them.
  const rowOffsets = shape.length === 2 ? offsets : undefined;
  return {
    encoding: BITMASK,
    dtype,
    shape,
    scheme: kept.values.shape.length === 2 ? PRUNING.twoOfFour : PRUNING.unstructured,
    parts: [kept, mask, recorded, ...(offsets ? [offsets] : [])],
    counts: isRead ? countKept(mask, columns, kept, rowOffsets) : new Float64Array(),
  };
}

type CodebookLayout = Pick<Codebook, "tile" | "block">;

function lengthOf({ rows, columns }: Tile): number {
  return rows * columns;
}

/** The tensors give only a tile's area, so its sides must come from the config. */
function statedLayouts({ model, name }: Layer): CodebookLayout[] {
  const layouts = new Map<string, CodebookLayout>();
  for (const settings of weightSettings(model.config(), name)) {
    const tile = tileOf(settings.block_structure);
    const block = tileOf(settings.sub_block_structure ?? settings.scale_block_structure ?? settings.block_structure);
    if (settings.type !== "codebook" || !tile || !block) continue;
    if (tile.rows % block.rows === 0 && tile.columns % block.columns === 0)
      layouts.set(JSON.stringify([tile, block]), { tile, block });
  }
  return [...layouts.values()];
}

function codebookWeight(layer: Layer, leaf: string): Codebook {
  const indexes = layer.part(leaf);
  const entries = layer.part(LUT_PARTS.entries);
  const scales = layer.part(LUT_PARTS.scales);
  const grid = indexes.values.shape.slice(0, -1);
  if (grid.length < 2) throw misfit(indexes, "a grid of tiles");
  const bytesOf = ({ tile }: CodebookLayout): number => (lengthOf(tile) * INDEX_BITS) / 8;
  const scaleShapeOf = ({ tile, block }: CodebookLayout): number[] =>
    lengthOf(tile) === lengthOf(block) ? grid : [...grid, lengthOf(tile) / lengthOf(block)];
  const stated = statedLayouts(layer);
  const fitting = stated.filter(
    (layout) => bytesOf(layout) === indexes.values.shape.at(-1) && sameShape(scaleShapeOf(layout), scales.values.shape),
  );
  if (stated.length === 0 || fitting.length > 1)
    throw quantisedWith("codebooks, whose tiles' shape no config gives for this layer");
  const [layout = stated[0]] = fitting;
  checkPart(indexes, "uint8", [...grid, bytesOf(layout)]);
  checkPart(entries, "float8_e4m3fn", [...grid, ENTRIES]);
  checkPart(scales, "uint8", scaleShapeOf(layout));
  const { tile } = layout;
  if (lengthOf(tile) > LARGEST_TILE) throw quantisedWith(`tiles of over ${grouped(LARGEST_TILE)} values`);
  const [down, across] = grid.slice(-2);
  return {
    encoding: CODEBOOK,
    dtype: FLOAT32,
    shape: [...grid.slice(0, -2), down * tile.rows, across * tile.columns],
    scheme: "compressed-tensors LUT-B",
    parts: [indexes, entries, scales],
    ...layout,
  };
}

function marlinWeight(layer: Layer, leaf: string): Marlin {
  const codes = layer.part(leaf);
  const scales = layer.part(MARLIN_PARTS.scales);
  const places = layer.part(MARLIN_PARTS.places);
  const [groups, rows] = scales.values.shape;
  if (scales.values.shape.length !== 2 || groups * rows === 0 || rows % TILE.rows !== 0)
    throw misfit(scales, `a matrix with rows of ${TILE.rows} scales, or of a multiple`);
  if (codes.values.shape.length !== 2) throw misfit(codes, "a matrix");
  const [strips, words] = codes.values.shape;
  const columns = strips * TILE.columns;
  // A strip keeps 16 codes of each row, which take 2 words or 4.
  const bits = words === 4 * rows ? 8 : 4;
  checkPart(codes, "int32", [strips, (rows * bits) / 2]);
  checkPart(places, "int16", [strips, 2 * rows]);
  checkPart(scales, "float16", [groups === 1 ? 1 : Math.ceil(columns / GROUP_SIZE), rows]);
  if (groups > 1 && columns % GROUP_SIZE !== 0)
    throw damagedPart(codes, `has rows of ${grouped(columns)} values, which are not whole groups of ${GROUP_SIZE}`);
  return {
    encoding: MARLIN,
    dtype: FLOAT32,
    shape: [rows, columns],
    scheme: `compressed-tensors Marlin 2:4 INT${bits}`,
    parts: [codes, scales, places],
    bits,
  };
}

/** What decodes the tensor at `leaf`, if it is the codes of LUT-B or of Marlin. */
export function tiledSchemeOf(
  { tensors }: Layer,
  leaf: string,
): typeof codebookWeight | typeof marlinWeight | undefined {
  if (leaf === LUT_PARTS.codes && tensors.has(LUT_PARTS.entries)) return codebookWeight;
  return leaf === MARLIN_PARTS.codes && tensors.has(MARLIN_PARTS.scales) ? marlinWeight : undefined;
}
