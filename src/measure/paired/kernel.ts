/** Loads the kernel for tensors side by side, and reads each of them into it, a block at a time. */

import { instantiate } from "../../support/package.js";
import { decodeInto, valueTable } from "../../tensor/decode.js";
import { BFLOAT16, fitsFloat32 } from "../../tensor/dtypes.js";
import { isStrided, readValues, type Values } from "../../tensor/values.js";
import { ReadAhead } from "../pairs.js";

/** Values in a block. Three blocks of float64 stay in L1. */
export const PAIR_BLOCK = 1024;
/** Bytes in one read of each tensor. */
const READ_BYTES = 2 ** 19;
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
  countApplied(count: number, fractionBits: number, minNormal: number): number;
  countSingleBlocks(before: number, after: number, blocks: number, formats: number, mostAmax: number): number;
  countAppliedAny(
    count: number,
    fractionBits: number,
    minNormal: number,
    largest: number,
    rounding: number,
    ftz: boolean,
  ): void;
  sumDifferences(start: number, end: number, fractionBits: number, minNormal: number): void;
  sumStepNoise(start: number, end: number, hasZero: boolean): number;
}

/** One tensor's part of the kernel's memory. */
interface Slot {
  /** It has room for a zero after the last value. */
  block: Float64Array;
  stored: Uint8Array;
  table: Float32Array;
  /** The dtype whose values the table holds. */
  tabled?: string;
}

interface PairKernel {
  passes: Passes;
  results: Float64Array;
  formats: Float64Array;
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
    formats: new Float64Array(buffer, at("FORMATS"), 3 * 1024),
    slots: SLOTS.map((slot) => ({
      block: new Float64Array(buffer, at("BLOCKS") + slot * at("BLOCK_BYTES"), PAIR_BLOCK + 1),
      stored: new Uint8Array(buffer, at("STORED") + slot * GATHER_BYTES, GATHER_BYTES),
      table: new Float32Array(buffer, at("TABLES") + slot * 4 * TABLE_LENGTH, TABLE_LENGTH),
    })),
  };
  return loaded;
}

/** Reads one tensor into its slot, from the front to `end`. */
export class BlockReader extends ReadAhead {
  readonly isSingle: boolean;
  private readonly isBfloat: boolean;
  private readonly passes = loadPairKernel().passes;

  constructor(
    private readonly slot: Slot,
    values: Values,
    end: number,
    read = readValues,
  ) {
    super(values, end, slot.stored.subarray(0, isStrided(values) ? GATHER_BYTES : READ_BYTES), read);
    const { dtype } = values;
    this.isSingle = dtype.bytes === 4 && fitsFloat32(dtype);
    this.isBfloat = dtype.name === BFLOAT16.name;
    if (dtype.bytes > 2 || this.isBfloat || slot.tabled === dtype.name) return;
    slot.table.set(valueTable(dtype));
    slot.tabled = dtype.name;
  }

  /** Puts `count` numbers from `start` on into the slot's block, as float64. */
  widen(start: number, count: number): void {
    const { passes } = this;
    const { block, table } = this.slot;
    const { dtype } = this.values;
    const from = this.locate(start, count);
    if (this.isSingle) passes.widenSingles(from, count, block.byteOffset);
    else if (this.isBfloat) passes.widenBfloats(from, count, block.byteOffset);
    else if (dtype.bytes <= 2) passes.widenCodes(from, count, block.byteOffset, dtype.bytes, table.byteOffset);
    else decodeInto(this.stored(start, count), dtype, block);
    block[count] = 0;
  }
}
