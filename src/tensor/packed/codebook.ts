/** LUT-B: each tile has its own eight E4M3 values, a 3-bit index into them for each place, and E8M0 scales. */

import { readInto } from "../../bytes/source.js";
import { valueTable } from "../decode.js";
import { E8M0 } from "../dtypes.js";
import { codeAt } from "./elements.js";
import { damagedPart, definePacked, type Packed, type Part, singlesOf, type Tile } from "./parts.js";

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

const indexBytes = new Uint8Array((LARGEST_TILE * INDEX_BITS) / 8 + 1);
/** A tile has at least as many values as entries. */
const entryCodes = new Uint8Array(LARGEST_TILE);
const scaleCodes = new Uint8Array(LARGEST_TILE);
const tileEntries = new Float32Array(ENTRIES);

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

/** What each index stands for, before scaling, in the tile that was loaded at `slot`. */
function tableAt(slot: number, entryValues: Float32Array, of: "values" | "steps"): Float32Array {
  for (let index = 0; index < ENTRIES; index++) tileEntries[index] = entryValues[entryCodes[slot * ENTRIES + index]];
  return of === "values" ? tileEntries : tileEntries.map((entry) => stepAmong(tileEntries, entry));
}

/** Fills `into` from `to` up to `end`, from the loaded indexes that start at the one numbered `from`. */
function lookUp(from: number, table: Float32Array, scale: number, into: Float32Array, to: number, end: number): void {
  const indexes = indexBytes;
  for (let place = to, bit = from * INDEX_BITS; place < end; place++, bit += INDEX_BITS)
    into[place] = table[codeAt(indexes, bit, INDEX_BITS)] * scale;
}

/** Rows and tiles are counted through all of the tensor's matrices. */
function decode(
  { shape, tile, block, parts }: Codebook,
  of: "values" | "steps",
  start: number,
  into: Float32Array,
): void {
  if (into.length === 0) return;
  const [indexes, entries, scales] = parts;
  const entryValues = valueTable(entries.values.dtype);
  const scaleValues = valueTable(E8M0);
  const columns = shape[shape.length - 1];
  const tilesAcross = columns / tile.columns;
  const blocksAcross = tile.columns / block.columns;
  const tileLength = tile.rows * tile.columns;
  const tileScales = tileLength / (block.rows * block.columns);

  function load(first: number, count: number): void {
    const loadPart = ({ values }: Part, tileBytes: number, buffer: Uint8Array): void =>
      readInto(values.source, first * tileBytes, buffer.subarray(0, count * tileBytes));
    loadPart(indexes, (tileLength * INDEX_BITS) / 8, indexBytes);
    loadPart(entries, ENTRIES, entryCodes);
    loadPart(scales, tileScales, scaleCodes);
    if (scaleCodes.subarray(0, count * tileScales).includes(NAN_SCALE))
      throw damagedPart(scales, `holds the byte ${NAN_SCALE}, which stands for a scale that was never fitted`);
  }

  function decodeTile(number: number, slot: number): void {
    const table = tableAt(slot, entryValues, of);
    // Counted from the start of `into`, so it may be negative.
    const corner =
      Math.floor(number / tilesAcross) * tile.rows * columns + (number % tilesAcross) * tile.columns - start;
    for (let row = 0; row < tile.rows; row++) {
      const rowScale = slot * tileScales + Math.floor(row / block.rows) * blocksAcross;
      for (let across = 0; across < blocksAcross; across++) {
        const column = across * block.columns;
        const place = corner + row * columns + column;
        const from = Math.max(place, 0);
        const end = Math.min(place + block.columns, into.length);
        if (from >= end) continue;
        const index = slot * tileLength + row * tile.columns + column + from - place;
        lookUp(index | 0, table, scaleValues[scaleCodes[rowScale + across]], into, from | 0, end | 0);
      }
    }
  }

  const last = start + into.length - 1;
  const bandOf = (place: number): number => Math.floor(place / columns / tile.rows);
  const tileOf = (place: number): number => bandOf(place) * tilesAcross + Math.floor((place % columns) / tile.columns);
  const isOneRow = Math.floor(start / columns) === Math.floor(last / columns);
  const end = isOneRow ? tileOf(last) + 1 : (bandOf(last) + 1) * tilesAcross;
  const most = Math.floor(LARGEST_TILE / tileLength);
  for (let first = isOneRow ? tileOf(start) : bandOf(start) * tilesAcross; first < end; first += most) {
    const count = Math.min(most, end - first);
    load(first, count);
    for (let slot = 0; slot < count; slot++) decodeTile(first + slot, slot);
  }
}

export const CODEBOOK = definePacked<Codebook>("codebook", {
  read: (values, start, into) => decode(values, "values", start, singlesOf(into)),
  steps: (values, start, into) => decode(values, "steps", start, into),
});
