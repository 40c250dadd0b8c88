/** A weight that is stored as narrow codes in one tensor, and their scales in another: w = (code − zero) × scale. */

import { bytesOf, readInto } from "../../bytes/source.js";
import { type Cast, parseCast } from "../../numerics/casts.js";
import { InputError } from "../../support/errors.js";
import { decodeInto, valueTable } from "../decode.js";
import { type Dense, denseBytes, readDense } from "../dense.js";
import type { Grain } from "../encoding.js";
import { product } from "../shape.js";
import { type Masked, readMasked } from "./bitmask.js";
import { bitOffset, codeAt, codeTable, type Element, lookUpGroups, scaleBytes, scaleNibbles } from "./elements.js";
import { definePacked, type Packed, PIECE_LENGTH, singlesOf, type Tile } from "./parts.js";

/** It is float32, and has at least two axes. */
export interface Scaled extends Packed {
  encoding: "scaled";
  /** For a format that always has the same blocks, such as NVFP4. */
  blockFormat?: string;
  element: Element;
  /** Taken as bytes. Each row of codes starts on one of its own. */
  codes: Dense | Masked;
  /** The values that share a scale. Blocks at the edges are short. */
  block: Tile;
  /** One for each block in C order, or one for all. */
  scales: Dense;
  /** A second scale, for the whole tensor. */
  global?: { value: number; divides: boolean };
  /** One for each scale. Packed ones are codes like the weight's, but run down the columns of 32-bit words. */
  zeros?: { values: Dense; packed: boolean };
  /** The block of each column, where blocks are not runs of columns. */
  columnBlocks?: Dense;
}

/** A piece holds the scales of whole rows, so columns can be dealt out to blocks only in rows that are no longer. */
export const LONGEST_DEALT_ROW = PIECE_LENGTH;
/** A piece's first and last rows may each be partial, and still need all of their scales. */
const MOST_SCALES = 3 * PIECE_LENGTH;
/** A row of one code can take a whole word. */
const MOST_CODE_BYTES = 4 * PIECE_LENGTH + 8;

const buffers = {
  codes: new Uint8Array(MOST_CODE_BYTES),
  unpacked: new Uint8Array(PIECE_LENGTH),
  stored: new Uint8Array(8 * MOST_SCALES),
  scales: new Float32Array(MOST_SCALES),
  zeros: new Float32Array(MOST_SCALES),
  columnBlocks: new Float32Array(LONGEST_DEALT_ROW),
};

function readCodes({ codes }: Scaled, firstByte: number, into: Uint8Array): void {
  if (codes.encoding) readMasked(codes, firstByte, into);
  else readInto(codes.source, firstByte, into);
}

function readSingles(values: Dense, start: number, into: Float32Array): void {
  const stored = buffers.stored.subarray(0, into.length * values.dtype.bytes);
  readDense(values, start, stored);
  decodeInto(stored, values.dtype, into);
}

/** One read of a scaled tensor. Its rows are counted through all of its matrices. */
class Decoding {
  private readonly rowBytes: number;
  private readonly table: Float32Array;
  private readonly matrixRows: number;
  private readonly columns: number;
  private readonly gridColumns: number;
  private readonly hasOneScale: boolean;

  constructor(
    private readonly values: Scaled,
    private readonly of: "values" | "steps",
  ) {
    this.rowBytes = denseBytes(values.codes) / product(values.shape.slice(0, -1));
    this.table = codeTable(values.element, of);
    [this.matrixRows, this.columns] = values.shape.slice(-2);
    this.gridColumns = Math.ceil(this.columns / values.block.columns);
    this.hasOneScale = product(values.scales.shape) === 1;
  }

  read(start: number, into: Float32Array): void {
    const { columns } = this;
    if (this.values.columnBlocks) this.readColumnBlocks(this.values.columnBlocks);
    for (let done = 0; done < into.length; ) {
      const position = start + done;
      const room = columns > PIECE_LENGTH ? columns - (position % columns) : Infinity;
      const length = Math.min(into.length - done, PIECE_LENGTH, room);
      const piece = into.subarray(done, done + length);
      if (this.isWholeFp4Groups(position, length)) this.lookUpPiece(position, piece);
      else this.readPiece(position, piece);
      done += length;
    }
  }

  /** Rows of NVFP4 and MXFP4 are whole groups, so their codes and their scales each run on without a gap. */
  private isWholeFp4Groups(start: number, count: number): boolean {
    const { element, scales, block, zeros, columnBlocks } = this.values;
    const isFp4 = element.bits === 4 && scales.dtype.bytes === 1 && block.rows === 1 && block.columns % 8 === 0;
    const isPlain = this.of === "values" && !zeros && !columnBlocks && !this.hasOneScale;
    return isFp4 && isPlain && [this.columns, start, count].every((length) => length % block.columns === 0);
  }

  private lookUpPiece(start: number, into: Float32Array): void {
    const { scales, block } = this.values;
    const words = new Int32Array(buffers.codes.buffer, 0, into.length / 8);
    const scaleCodes = buffers.stored.subarray(0, into.length / block.columns);
    readCodes(this.values, start / 2, bytesOf(words));
    readDense(scales, start / block.columns, scaleCodes);
    lookUpGroups(words, scaleCodes, productsOf(this.values), new Int32Array(into.buffer, into.byteOffset, into.length));
  }

  private readColumnBlocks(values: Dense): void {
    const blocks = buffers.columnBlocks.subarray(0, this.columns);
    readSingles(values, 0, blocks);
    if (blocks.every((block) => block >= 0 && block < this.gridColumns)) return;
    throw new InputError(`${values.source.label} is damaged: a weight_g_idx names a group that has no scale.`);
  }

  /** The place of the first of a row's scales. */
  private scaleRowStart(row: number): number {
    if (this.hasOneScale) return 0;
    const { matrixRows } = this;
    const { rows } = this.values.block;
    const gridRow = Math.floor(row / matrixRows) * Math.ceil(matrixRows / rows) + Math.floor((row % matrixRows) / rows);
    return gridRow * this.gridColumns;
  }

  private readScales(first: number, count: number): void {
    const { global, zeros } = this.values;
    const scales = buffers.scales.subarray(0, count);
    readSingles(this.values.scales, first, scales);
    if (global) applyGlobal(scales, global);
    if (this.of === "steps") for (let index = 0; index < count; index++) scales[index] = Math.abs(scales[index]);
    else if (zeros?.packed) this.readPackedZeros(zeros.values, first, count);
    else if (zeros) readSingles(zeros.values, first, buffers.zeros.subarray(0, count));
  }

  private readPackedZeros({ source, shape }: Dense, first: number, count: number): void {
    const { gridColumns, matrixRows, table } = this;
    const { element } = this.values;
    const { stored, zeros } = buffers;
    const words = new Uint32Array(stored.buffer);
    for (let done = 0; done < count; ) {
      const row = Math.floor((first + done) / gridColumns);
      const column = (first + done) % gridColumns;
      const length = Math.min(count - done, gridColumns - column);
      const bit = bitOffset(element, row % matrixRows);
      const wordRow = Math.floor(row / matrixRows) * shape[shape.length - 2] + Math.floor(bit / 32);
      const shift = bit % 32;
      const crosses = shift + element.bits > 32;
      readInto(source, 4 * (wordRow * gridColumns + column), stored.subarray(0, 4 * length));
      if (crosses)
        readInto(source, 4 * ((wordRow + 1) * gridColumns + column), stored.subarray(4 * length, 8 * length));
      for (let index = 0; index < length; index++) {
        const high = crosses ? words[length + index] << (32 - shift) : 0;
        zeros[done + index] = table[((words[index] >>> shift) | high) & (table.length - 1)];
      }
      done += length;
    }
  }

  private readPiece(start: number, into: Float32Array): void {
    const { columns, rowBytes } = this;
    const { element, block, columnBlocks } = this.values;
    const firstRow = Math.floor(start / columns);
    const lastRow = Math.floor((start + into.length - 1) / columns);
    const firstColumn = start % columns;
    const lastColumn = (start + into.length - 1) % columns;

    const firstByte = firstRow * rowBytes + Math.floor(bitOffset(element, firstColumn) / 8);
    const endByte = lastRow * rowBytes + Math.ceil((bitOffset(element, lastColumn) + element.bits) / 8);
    readCodes(this.values, firstByte, buffers.codes.subarray(0, endByte - firstByte));

    const wholeRows = lastRow > firstRow || columnBlocks !== undefined;
    const firstScale = this.scaleRowStart(firstRow) + (wholeRows ? 0 : Math.floor(firstColumn / block.columns));
    const lastScale = this.scaleRowStart(lastRow) + Math.floor((wholeRows ? columns - 1 : lastColumn) / block.columns);
    this.readScales(firstScale, lastScale - firstScale + 1);

    for (let row = firstRow, to = 0; row <= lastRow; row++) {
      const column = row === firstRow ? firstColumn : 0;
      const end = Math.min(to + columns - column, into.length);
      this.decodeRow(8 * (row * rowBytes - firstByte), this.scaleRowStart(row) - firstScale, column, into, to, end);
      to = end;
    }
  }

  /** `rowBit` and `rowScale` are where the row would start in the buffers, which may be before their own start. */
  private decodeRow(
    rowBit: number,
    rowScale: number,
    column: number,
    into: Float32Array,
    to: number,
    end: number,
  ): void {
    const { table } = this;
    const { scales, zeros } = buffers;
    const { element, block, columnBlocks } = this.values;
    const { bits } = element;
    const hasZeros = this.values.zeros !== undefined && this.of === "values";
    let { codes } = buffers;
    let from = (rowBit / bits + column) | 0;
    if (bits !== 4 && bits !== 8) {
      for (let index = 0; index < end - to; index++)
        buffers.unpacked[index] = codeAt(codes, rowBit + bitOffset(element, column + index), bits);
      codes = buffers.unpacked;
      from = 0;
    }
    const blockLength = columnBlocks ? 1 : Math.min(block.columns, PIECE_LENGTH) | 0;
    let length = columnBlocks ? 1 : Math.min(block.columns - (column % block.columns), end - to) | 0;
    let scale = (rowScale + Math.floor(column / block.columns)) | 0;
    for (let index = to | 0; index < end; index += length, from += length, length = blockLength, scale++) {
      if (columnBlocks) scale = (rowScale + buffers.columnBlocks[column + index - to]) | 0;
      const zero = hasZeros ? zeros[scale] : 0;
      const stop = Math.min(index + length, end);
      if (bits === 4) scaleNibbles(codes, from, table, zero, scales[scale], into, index, stop);
      else scaleBytes(codes, from, table, zero, scales[scale], into, index, stop);
    }
  }
}

/** The libraries round this product or quotient to float32 too, before it meets a code. */
function applyGlobal(scales: Float32Array, { value, divides }: NonNullable<Scaled["global"]>): void {
  if (divides) for (let index = 0; index < scales.length; index++) scales[index] /= value;
  else for (let index = 0; index < scales.length; index++) scales[index] *= value;
}

let latest: { values: Scaled; products: Int32Array } | undefined;

/** The bits of each code's value under each 8-bit scale. One tensor is read many times in a row. */
function productsOf(values: Scaled): Int32Array {
  if (latest?.values === values) return latest.products;
  const table = codeTable(values.element, "values");
  const scales = valueTable(values.scales.dtype).slice();
  if (values.global) applyGlobal(scales, values.global);
  const products = new Float32Array(16 * scales.length);
  for (let index = 0; index < products.length; index++) products[index] = table[index & 15] * scales[index >> 4];
  latest = { values, products: new Int32Array(products.buffer) };
  return latest.products;
}

function grainOfScaled({ element, block, scales, columnBlocks }: Scaled): Grain {
  const { meaning, usedBits = element.bits } = element;
  const codes = { bits: typeof meaning === "string" ? usedBits : meaning.fractionBits + 2, hasZero: true };
  if (product(scales.shape) === 1) return { rows: Infinity, columns: Infinity, ...codes };
  return { rows: block.rows, columns: columnBlocks ? Infinity : block.columns, ...codes };
}

/** No cast has oblong tiles. For floating codes, groups of their width have the same error. */
function scalingName({ rows, columns }: Tile, shape: number[]): string {
  const wholeRows = columns >= shape[shape.length - 1];
  if (wholeRows && rows >= shape[shape.length - 2]) return "per-tensor";
  if (wholeRows && rows === 1) return "per-row";
  return rows === columns ? `block-${rows}` : `group-${columns}`;
}

function castOf({ element: { meaning }, blockFormat, block, shape }: Scaled): Cast | undefined {
  if (typeof meaning === "string") return undefined;
  return parseCast(blockFormat ?? `${meaning.name}:${scalingName(block, shape)}`);
}

export const SCALED = definePacked<Scaled>("scaled", {
  read: (values, start, into) => new Decoding(values, "values").read(start, singlesOf(into)),
  steps: (values, start, into) => new Decoding(values, "steps").read(start, into),
  grain: grainOfScaled,
  cast: castOf,
});
