// Where everything lies in the kernel's memory. Each thread has a kernel of its own.

/** The same as in ../kernel.ts. */
const BLOCK_LENGTH: usize = 4096;

// The spare bytes hold a block's padding, and keep the arrays from sharing their cache sets.
const BLOCK_BYTES: usize = BLOCK_LENGTH * 8 + 576;

export const RESULTS: usize = 1024;
export const MAGNITUDES: usize = RESULTS + 1024;
export const RECIPROCALS: usize = MAGNITUDES + BLOCK_BYTES;
export const SCALES: usize = RECIPROCALS + BLOCK_BYTES;
/** A block that was decoded to float32 or float64. */
export const SINGLES: usize = SCALES + BLOCK_BYTES;
export const DOUBLES: usize = SINGLES + BLOCK_BYTES;
export const KEYS: usize = DOUBLES + BLOCK_BYTES;
/** A 32-bit count for each exponent field of float64, and for zero. */
export const OCTAVES: usize = KEYS + BLOCK_LENGTH + 64;
/** A 32-bit count for each 16-bit pattern. */
export const PATTERNS: usize = OCTAVES + 4096 * 4;
/** The float32 value of each code of a narrow type. */
export const TABLE: usize = PATTERNS + 65536 * 4;
/** Where a read lands. The build leaves room after it for one. */
export const STORED: usize = TABLE + 65536 * 4;
