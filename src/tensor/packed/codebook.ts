/** LUT-B: each tile has its own eight E4M3 values, a 3-bit index into them for each place, and E8M0 scales. */

import { readInto } from "../../bytes/source.js";
import { valueTable } from "../decode.js";
import { E8M0 } from "../dtypes.js";
import type { Encoding } from "../encoding.js";
import { codeAt } from "./elements.js";
import { damagedPart, IN_PARTS, type Packed, type Part, singlesOf, type Tile } from "./parts.js";

/** Each part has the tiles one after another in C order, and so is each tile's own share of it. */
export interface Codebook extends Packed {
  encoding: "codebook";
  parts: [indexes: Part, entries: Part, scales: Part];
  /** It divides the weight. */
  tile: Tile;
  /** The values that share a scale. It divides the tile. */
  block: Tile;
}

export const INDEX_BITS = 3;
export const ENTRIES = 2 ** INDEX_BITS;
/** Whole tiles are read, up to this many values at a time. */
export const LARGEST_TILE = 2 ** 18;
const NAN_SCALE = 0xff;

class Buffers {
  readonly indexes = new Uint8Array((LARGEST_TILE * INDEX_BITS) / 8 + 1);
  /** A tile has at least as many values as entries. */
  readonly entryCodes = new Uint8Array(LARGEST_TILE);
  readonly scaleCodes = new Uint8Array(LARGEST_TILE);
  /** One tile's entries, and the step at each. */
  readonly entries = new Float32Array(ENTRIES);
  readonly steps = new Float32Array(ENTRIES);
}

let shared: Buffers | undefined;

/** An entry stands for the values up to half way to its neighbours. An outer one is taken to reach as far outwards. */
function stepAmong(entries: Float32Array, entry: number): number {
  let below = Infinity;
  let above = Infinity;
  for (const other of entries) {
    if (other < entry) below = Math.min(below, entry - other);
    else if (other > entry) above = Math.min(above, other - entry);
  }
  if (Math.max(below, above) < Infinity) return (below + above) / 2;
  return Math.min(below, above) < Infinity ? Math.min(below, above) : 0;
}

/** One read. Rows and tiles are counted through all of the tensor's matrices. */
class Decoding {
  private readonly buffers: Buffers;
  private readonly entryValues: Float32Array;
  private readonly scaleValues = valueTable(E8M0);
  private readonly columns: number;
  private readonly tilesAcross: number;
  private readonly tileLength: number;
  private readonly tileScales: number;

  constructor(
    private readonly values: Codebook,
    private readonly of: "values" | "steps",
    private readonly start: number,
    private readonly into: Float32Array,
  ) {
    const { shape, tile, block, parts } = values;
    shared ??= new Buffers();
    this.buffers = shared;
    this.entryValues = valueTable(parts[1].values.dtype);
    this.columns = shape[shape.length - 1];
    this.tilesAcross = this.columns / tile.columns;
    this.tileLength = tile.rows * tile.columns;
    this.tileScales = this.tileLength / (block.rows * block.columns);
  }

  read(): void {
    if (this.into.length === 0) return;
    const { columns, start, tilesAcross } = this;
    const { tile } = this.values;
    const last = start + this.into.length - 1;
    const bandOf = (place: number): number => Math.floor(place / columns / tile.rows);
    const tileOf = (place: number): number =>
      bandOf(place) * tilesAcross + Math.floor((place % columns) / tile.columns);
    const isOneRow = Math.floor(start / columns) === Math.floor(last / columns);
    const end = isOneRow ? tileOf(last) + 1 : (bandOf(last) + 1) * tilesAcross;
    const most = Math.floor(LARGEST_TILE / this.tileLength);
    for (let first = isOneRow ? tileOf(start) : bandOf(start) * tilesAcross; first < end; first += most) {
      const count = Math.min(most, end - first);
      this.load(first, count);
      for (let slot = 0; slot < count; slot++) this.decodeTile(first + slot, slot);
    }
  }

  private load(first: number, count: number): void {
    const { buffers } = this;
    const [indexes, entries, scales] = this.values.parts;
    const loadPart = ({ values }: Part, tileBytes: number, buffer: Uint8Array): void =>
      readInto(values.source, first * tileBytes, buffer.subarray(0, count * tileBytes));
    loadPart(indexes, (this.tileLength * INDEX_BITS) / 8, buffers.indexes);
    loadPart(entries, ENTRIES, buffers.entryCodes);
    loadPart(scales, this.tileScales, buffers.scaleCodes);
    if (buffers.scaleCodes.subarray(0, count * this.tileScales).includes(NAN_SCALE))
      throw damagedPart(scales, `holds the byte ${NAN_SCALE}, which stands for a scale that was never fitted`);
  }

  /** What each index stands for, before scaling, in the tile that was loaded at `slot`. */
  private tableAt(slot: number): Float32Array {
    const { entries, entryCodes, steps } = this.buffers;
    for (let index = 0; index < ENTRIES; index++) entries[index] = this.entryValues[entryCodes[slot * ENTRIES + index]];
    if (this.of === "values") return entries;
    for (let index = 0; index < ENTRIES; index++) steps[index] = stepAmong(entries, entries[index]);
    return steps;
  }

  private decodeTile(number: number, slot: number): void {
    const { columns, into, tilesAcross, scaleValues } = this;
    const { tile, block } = this.values;
    const { indexes, scaleCodes } = this.buffers;
    const table = this.tableAt(slot);
    const blocksAcross = tile.columns / block.columns;
    // Counted from the start of `into`, so it may be negative.
    const corner =
      Math.floor(number / tilesAcross) * tile.rows * columns + (number % tilesAcross) * tile.columns - this.start;
    for (let row = 0; row < tile.rows; row++) {
      const rowScale = slot * this.tileScales + Math.floor(row / block.rows) * blocksAcross;
      for (let across = 0; across < blocksAcross; across++) {
        const column = across * block.columns;
        const place = corner + row * columns + column;
        const from = Math.max(place, 0);
        const end = Math.min(place + block.columns, into.length);
        if (from >= end) continue;
        const index = slot * this.tileLength + row * tile.columns + column + from - place;
        lookUp(indexes, index | 0, table, scaleValues[scaleCodes[rowScale + across]], into, from | 0, end | 0);
      }
    }
  }
}

function lookUp(
  indexes: Uint8Array,
  from: number,
  table: Float32Array,
  scale: number,
  into: Float32Array,
  to: number,
  end: number,
): void {
  for (let place = to, bit = from * INDEX_BITS; place < end; place++, bit += INDEX_BITS)
    into[place] = table[codeAt(indexes, bit, INDEX_BITS)] * scale;
}

export const CODEBOOK: Encoding<Codebook> = {
  ...IN_PARTS,
  read: (values, start, into) => new Decoding(values, "values", start, singlesOf(into)).read(),
  steps: (values, start, into) => new Decoding(values, "steps", start, into).read(),
};
