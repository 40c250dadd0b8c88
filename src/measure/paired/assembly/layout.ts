// Where everything lies in the kernel's memory. Each of the tensors that are read side by side has a slot.
import { RESULTS } from "../../simd/assembly/layout";

/** The same as in ../kernel.ts. */
export const BLOCK_LENGTH: usize = 1024;
const SLOTS: usize = 3;

export { RESULTS };
/** Each slot's block of float64. The spare bytes hold its padding, and keep the blocks from sharing cache sets. */
export const BLOCK_BYTES: usize = BLOCK_LENGTH * 8 + 320;
export const BLOCKS: usize = RESULTS + 1024;
export const FIRST: usize = BLOCKS;
export const SECOND: usize = FIRST + BLOCK_BYTES;
export const THIRD: usize = SECOND + BLOCK_BYTES;
/** For each of up to 1,024 formats, three float64: its fraction bits, its smallest normal value, and a count. */
export const FORMATS: usize = BLOCKS + SLOTS * BLOCK_BYTES;
/** For each slot, the float32 value of each code of a narrow type. */
export const TABLES: usize = FORMATS + 24 * 1024;
/** Where each slot's reads land. The build leaves room for them. */
export const STORED: usize = TABLES + SLOTS * 65536 * 4;
