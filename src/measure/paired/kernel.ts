/** Loads the kernel for tensors side by side, and reads each of them into it, a block at a time. */

import { instantiate } from "../../support/package.js";
import { decodeInto, valueTable } from "../../tensor/decode.js";
import { BFLOAT16, fitsFloat32 } from "../../tensor/dtypes.js";
import { isStrided, readValues, type Values } from "../../tensor/values.js";

/** Values in a block. Three blocks of float64 stay in L1. */
export const PAIR_BLOCK = 1024;
/** Bytes in one read of each tensor. Together they stay in L2. */
const READ_BYTES = 2 ** 17;
/** Larger, so that a transposed tensor is gathered in few reads. */
const GATHER_BYTES = 2 ** 21;
const TABLE_LENGTH = 2 ** 16;
const SLOTS = [0, 1, 2] as const;

/** The files in `assembly` say what each leaves in `results`. */
interface Passes {
  widenSingles(from: number, count: number, to: number): void;
  widenBfloats(from: number, count: number, to: number): void;
  widenCodes(from: number, count: number, to: number, codeBytes: number, table: number): void;
  adamSteps(count: number, rate: number, rootFactor: number, eps: number): void;
  prepareUpdates(count: number, fromLater: boolean): void;
  countApplied(count: number, fractionBits: number, minNormal: number): void;
  countAppliedAny(
    count: number,
    fractionBits: number,
    minNormal: number,
    largest: number,
    rounding: number,
    ftz: boolean,
  ): void;
  sumDifferences(start: number, end: number, fractionBits: number, minNormal: number): void;
  sumSteps(start: number, end: number): number;
}

/** One tensor's part of the kernel's memory. */
export interface Slot {
  /** It has room for a zero after the last value. */
  block: Float64Array;
  stored: Uint8Array;
  table: Float32Array;
  /** The dtype whose values the table holds. */
  tabled?: string;
}

export interface PairKernel {
  passes: Passes;
  results: Float64Array;
  slots: Slot[];
}

let loaded: PairKernel | undefined;

export function loadPairKernel(): PairKernel {
  if (loaded) return loaded;
  const { exports, memory } = instantiate("pairs.wasm");
  const { buffer } = memory;
  const at = (name: string): number => Number(exports[name]);
  loaded = {
    passes: exports as unknown as Passes,
    results: new Float64Array(buffer, at("RESULTS"), 8),
    slots: SLOTS.map((slot) => ({
      block: new Float64Array(buffer, at("BLOCKS") + slot * at("BLOCK_BYTES"), PAIR_BLOCK + 1),
      stored: new Uint8Array(buffer, at("STORED") + slot * GATHER_BYTES, GATHER_BYTES),
      table: new Float32Array(buffer, at("TABLES") + slot * 4 * TABLE_LENGTH, TABLE_LENGTH),
    })),
  };
  return loaded;
}

/** Puts `count` values from `start` on into a slot's block. Starts must not go back. */
export type BlockLoader = (start: number, count: number) => void;

/** `read` fills its bytes from a position, as `readValues` does. Nothing past `end` is read. */
export function blockLoader(slot: Slot, values: Values, end: number, read = readValues): BlockLoader {
  const { passes } = loadPairKernel();
  const { block, stored, table } = slot;
  const { dtype } = values;
  const { bytes } = dtype;
  const readLength = (isStrided(values) ? GATHER_BYTES : READ_BYTES) / bytes;
  const isBfloat = dtype.name === BFLOAT16.name;
  const isSingle = bytes === 4 && fitsFloat32(dtype);
  if (bytes <= 2 && !isBfloat && slot.tabled !== dtype.name) {
    table.set(valueTable(dtype));
    slot.tabled = dtype.name;
  }
  const to = block.byteOffset;
  let readStart = 0;
  let readEnd = 0;
  return (start, count) => {
    if (start + count > readEnd) {
      readStart = start;
      readEnd = Math.min(start + readLength, end);
      read(values, start, stored.subarray(0, (readEnd - start) * bytes));
    }
    const offset = (start - readStart) * bytes;
    const from = stored.byteOffset + offset;
    if (isSingle) passes.widenSingles(from, count, to);
    else if (isBfloat) passes.widenBfloats(from, count, to);
    else if (bytes <= 2) passes.widenCodes(from, count, to, bytes, table.byteOffset);
    else decodeInto(stored.subarray(offset, offset + count * bytes), dtype, block);
    block[count] = 0;
  };
}
