/**
 * Marlin 2:4: the two integers that are kept of every four, and their places, shuffled as its GPU kernel loads them.
 * All of it is stored transposed, in tiles of 64 rows and 32 columns: those of a strip of columns lie together.
 */

import { bytesOf, readInto } from "../../bytes/source.js";
import { grouped } from "../../support/text.js";
import { valueTable } from "../decode.js";
import { codeTable } from "./elements.js";
import { damagedPart, definePacked, type Packed, type Part, singlesOf } from "./parts.js";

export interface Marlin extends Packed {
  encoding: "marlin";
  /** The scales are of 16 bits, and their shape is (groups, rows). */
  parts: [codes: Part, scales: Part, places: Part];
  bits: 4 | 8;
}

export const TILE = { rows: 64, columns: 32 };
/** The columns that share a scale, unless a whole row does. */
export const GROUP_SIZE = 128;

const KEPT_IN_ROW = TILE.columns / 2;
const TILE_CODES = TILE.rows * KEPT_IN_ROW;
/** Each four columns have a nibble, with the place of the first kept value in its low bits. */
const TILE_PLACE_BYTES = (TILE.rows * TILE.columns) / 8;
/** Every strip takes a read of its own, so many rows are read at once, and kept. This is about 2.5 MiB of them. */
const WINDOW_TILES = 2 ** 11;
/** `compare` reads two tensors by turns. */
const MOST_WINDOWS = 2;

/**
 * Where a tile has each row's kept codes. The kernel's thread `t` takes 32 codes: for 8 rows `r`, 4 of the codes `k`.
 *
 *   row = r5 r4 r3 r2 r1 r0, kept = k3 k2 k1 k0   ->   thread = r5 r4 r3 k2 k1, and in it: r1 r0 r2 k3 k0
 *
 * Each word then has its even codes before its odd ones.
 */
function codeOrderOf(bits: number): Uint16Array {
  const perWord = 32 / bits;
  return Uint16Array.from({ length: TILE_CODES }, (_, index) => {
    const row = Math.floor(index / KEPT_IN_ROW);
    const kept = index % KEPT_IN_ROW;
    const thread = 4 * (row >> 3) + ((kept >> 1) & 3);
    const place = 32 * thread + 8 * (row & 3) + (row & 4) + 2 * (kept >> 3) + (kept & 1);
    const inWord = place % perWord;
    return place - inWord + (inWord >> 1) + ((inWord & 1) * perWord) / 2;
  });
}

const CODE_ORDERS = { 4: codeOrderOf(4), 8: codeOrderOf(8) };

/**
 * Which of a tile's 16-bit words has the places of a row's first 16 columns, in CUTLASS's order. Those of the other 16
 * are two words on.
 *
 *   row = r5 r4 r3 r2 r1 r0   ->   word = r1 r5 r4 r3 r0 0 r2
 */
function placesWordOf(row: number): number {
  return ((row & 2) << 5) | (row & 56) | ((row & 1) << 2) | ((row >> 2) & 1);
}

/** Eight rows' scales are in the order 0 4 1 5 2 6 3 7, but only if a row keeps more than one group's worth of codes. */
function scalePlaceOf(row: number, groups: number): number {
  return groups > 2 ? (row & ~7) | ((row & 3) << 1) | ((row >> 2) & 1) : row;
}

/** Some tiles of one tensor as they are stored, a strip after another. */
class Window {
  values?: Marlin;
  /** In tiles. */
  private area = { top: 0, height: 0, left: 0, width: 0 };
  private readonly codes = new Uint8Array(WINDOW_TILES * TILE_CODES);
  private readonly places = new Uint16Array((WINDOW_TILES * TILE_PLACE_BYTES) / 2);
  /** A tile has one for each of its rows. */
  private readonly scales = new Uint16Array(WINDOW_TILES * TILE.rows);

  private load(values: Marlin, band: number, strip: number): void {
    const [codes, scales, places] = values.parts;
    const bands = values.shape[0] / TILE.rows;
    const strips = values.shape[1] / TILE.columns;
    const mostBands = Math.max(Math.floor(WINDOW_TILES / strips), 1);
    const top = band - (band % mostBands);
    const left = strip - (strip % WINDOW_TILES);
    const height = Math.min(mostBands, bands - top);
    const width = Math.min(WINDOW_TILES, strips - left);
    const loadStrip = (part: Part, from: number, tileBytes: number, buffer: Uint8Array, to: number): void => {
      const length = height * tileBytes;
      readInto(part.values.source, (from * bands + top) * tileBytes, buffer.subarray(to * length, (to + 1) * length));
    };
    const stripsInGroup = strips / scales.values.shape[0];
    const stripScales = height * TILE.rows;
    // A read may fail half way.
    this.values = undefined;
    for (let to = 0; to < width; to++) {
      const from = left + to;
      loadStrip(codes, from, (TILE_CODES * values.bits) / 8, this.codes, to);
      loadStrip(places, from, TILE_PLACE_BYTES, bytesOf(this.places), to);
      if (to === 0 || from % stripsInGroup === 0)
        loadStrip(scales, Math.floor(from / stripsInGroup), 2 * TILE.rows, bytesOf(this.scales), to);
      else this.scales.copyWithin(to * stripScales, (to - 1) * stripScales, to * stripScales);
    }
    this.values = values;
    this.area = { top, height, left, width };
  }

  /** The number, in the buffers, of a tile that is then there. */
  private slotOf(values: Marlin, band: number, strip: number): number {
    const { top, height, left, width } = this.area;
    const isHeld =
      values === this.values && band >= top && band < top + height && strip >= left && strip < left + width;
    if (!isHeld) this.load(values, band, strip);
    return (strip - this.area.left) * this.area.height + band - this.area.top;
  }

  /** Writes the kept values of one row of one tile, from `to` on. `table` has what each code stands for. */
  decode(values: Marlin, table: Float32Array, row: number, strip: number, into: Float32Array, to: number): void {
    const { codes, places, scales } = this;
    const { bits, parts } = values;
    const slot = this.slotOf(values, Math.floor(row / TILE.rows), strip);
    const inTile = row % TILE.rows;
    const { dtype, shape } = parts[1].values;
    const scale = valueTable(dtype)[scales[slot * TILE.rows + scalePlaceOf(inTile, shape[0])]];
    const word = (slot * TILE_PLACE_BYTES) / 2 + placesWordOf(inTile);
    const order = CODE_ORDERS[bits];
    const mask = (1 << bits) - 1;
    let nibbles = places[word] | (places[word + 2] << 16);
    for (let kept = 0; kept < KEPT_IN_ROW; kept += 2, nibbles >>= 4) {
      const firstPlace = nibbles & 3;
      const secondPlace = (nibbles >> 2) & 3;
      if (firstPlace >= secondPlace)
        throw damagedPart(parts[2], `does not give two places in order among four, in row ${grouped(row)}`);
      const firstBit = (slot * TILE_CODES + order[inTile * KEPT_IN_ROW + kept]) * bits;
      const secondBit = (slot * TILE_CODES + order[inTile * KEPT_IN_ROW + kept + 1]) * bits;
      into[to + 2 * kept + firstPlace] = table[(codes[firstBit >> 3] >> (firstBit & 7)) & mask] * scale;
      into[to + 2 * kept + secondPlace] = table[(codes[secondBit >> 3] >> (secondBit & 7)) & mask] * scale;
    }
  }
}

/** The one that was used last is the last. */
const windows: Window[] = [];

function windowFor(values: Marlin): Window {
  const own = windows.findIndex((window) => window.values === values);
  const isReused = own >= 0 || windows.length === MOST_WINDOWS;
  const window = isReused ? windows.splice(Math.max(own, 0), 1)[0] : new Window();
  windows.push(window);
  return window;
}

function decode(values: Marlin, of: "values" | "steps", start: number, into: Float32Array): void {
  const window = windowFor(values);
  const table = codeTable({ bits: values.bits, meaning: "offset" }, of);
  const strips = values.shape[1] / TILE.columns;
  const edge = new Float32Array(TILE.columns);
  let row = Math.floor(start / values.shape[1]);
  let strip = Math.floor(start / TILE.columns) % strips;
  into.fill(0);
  for (let to = -(start % TILE.columns) | 0; to < into.length; to += TILE.columns) {
    if (to >= 0 && to + TILE.columns <= into.length) window.decode(values, table, row, strip, into, to);
    else {
      window.decode(values, table, row, strip, edge.fill(0), 0);
      into.set(edge.subarray(Math.max(-to, 0), into.length - to), Math.max(to, 0));
    }
    if (++strip < strips) continue;
    strip = 0;
    row++;
  }
}

export const MARLIN = definePacked<Marlin>("marlin", {
  read: (values, start, into) => decode(values, "values", start, singlesOf(into)),
  steps: (values, start, into) => decode(values, "steps", start, into),
  grain: ({ shape, parts, bits }) => ({ rows: 1, columns: shape[1] / parts[1].values.shape[0], bits, hasZero: true }),
});
