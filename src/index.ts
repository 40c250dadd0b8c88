/** The library. Every export is a promise to keep it. */
import { refuseScaled } from "./commands/options/common.js";
import { type ScanOptions, scan as scanCommand } from "./commands/scan.js";
import type { Input } from "./inputs/inputs.js";
import { parseCast } from "./numerics/casts.js";
import { round } from "./numerics/rounder.js";
import type { Report } from "./report/schema.js";
import { InputError } from "./support/errors.js";
import { didYouMean } from "./support/suggestions.js";
import { quoted } from "./support/text.js";

export { reportSchema } from "./report/schema.js";
export type { Input, Report, ScanOptions };
export { InputError };

const OPTIONS: readonly string[] = [
  "formats",
  "rounding",
  "ftz",
  "saturate",
  "scale",
  "threads",
  "include",
  "exclude",
  "dtype",
  "shape",
  "offset",
  "asStored",
  "role",
  "budget",
  "check",
  "maxOverflow",
  "maxUnderflow",
  "maxSubnormal",
  "maxL2Error",
  "config",
  "baseline",
  "output",
  // These flags only change what is printed, and the library prints nothing.
  "all",
  "quiet",
  "json",
];

/**
 * Scans files, folders, globs or arrays in memory. A failed gate is in `report.gate`.
 * Rejects with an `InputError` for unusable input or options.
 */
export async function scan(inputs: Input | readonly Input[], options: ScanOptions = {}): Promise<Report> {
  // A mistyped limit must not pass as no limit.
  const unknown = Object.keys(options).find((key) => !OPTIONS.includes(key));
  if (unknown !== undefined) throw new InputError(`unknown option ${quoted(unknown)}.${didYouMean(unknown, OPTIONS)}`);
  return scanCommand([inputs].flat(), options);
}

/** The function that rounds one number as the cast does, such as `rounder("bf16:toward-zero")`. */
export function rounder(cast: string): (x: number) => number {
  const parsed = parseCast(cast);
  refuseScaled([parsed]);
  return (x) => round(x, parsed);
}
