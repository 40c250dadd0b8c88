// Where everything lies in the kernel's memory. Each thread has a kernel of its own.

/** The same as in ../kernel.ts. */
export const BLOCK_LENGTH: usize = 4096;
const READ_BYTES: usize = 1 << 20;

// The spare bytes hold a block's padding, and keep the arrays from sharing their cache sets.
const BLOCK_BYTES: usize = BLOCK_LENGTH * 8 + 576;

/** The compiler keeps its own few constants below this. */
export const RESULTS: usize = 2048;
export const MAGNITUDES: usize = RESULTS + 1024;
export const RECIPROCALS: usize = MAGNITUDES + BLOCK_BYTES;
export const SCALES: usize = RECIPROCALS + BLOCK_BYTES;
/** A block that was decoded to float32 or float64. */
export const SINGLES: usize = SCALES + BLOCK_BYTES;
export const DOUBLES: usize = SINGLES + BLOCK_BYTES;
/** For each run: where it ends, its amax, its scale, and five float32 that follow from that. */
export const RUN_ENDS: usize = DOUBLES + BLOCK_BYTES;
export const RUN_AMAXES: usize = RUN_ENDS + BLOCK_BYTES;
export const RUN_SCALES: usize = RUN_AMAXES + BLOCK_BYTES;
export const RUN_LIMITS: usize = RUN_SCALES + BLOCK_BYTES;
/** A block's rounded values as float64, and as they are written. */
export const ROUNDED: usize = RUN_LIMITS + 3 * BLOCK_BYTES;
export const CODES: usize = ROUNDED + BLOCK_BYTES;
export const WEIGHTS: usize = CODES + BLOCK_BYTES;
/** A block that was read outside the kernel. */
export const COPIED: usize = WEIGHTS + BLOCK_BYTES;
/** The records of `records.ts`. There is room for MOST_CASTS. */
export const SUMS: usize = COPIED + BLOCK_BYTES;
export const BLOCK: usize = SUMS + 128;
export const CASTS: usize = BLOCK + 128;
/** A 32-bit count for each exponent field of float64, and for zero. */
export const OCTAVES: usize = CASTS + 4096 * 256;
/** A 32-bit count for each 16-bit pattern. */
export const PATTERNS: usize = OCTAVES + 4096 * 4;
/** The float32 value of each code of a narrow type. */
export const TABLE: usize = PATTERNS + 65536 * 4;
/** Where a read lands, and where one for amaxes does meanwhile. */
export const STORED: usize = TABLE + 65536 * 4;
export const AHEAD: usize = STORED + READ_BYTES;
/** For each BF16 amax, the number of its scale, from 1. */
export const SCALE_NUMBERS: usize = AHEAD + READ_BYTES + 64;
/** A table of counts for each scale, to the end of the memory that the build gives. Only the few pages that are used take any room. */
export const SCALE_COUNTS: usize = SCALE_NUMBERS + 32768;
