/** The library. Every export is a promise to keep it. */

import { scan as scanCommand } from "./commands/scan/run.js";
import { parseCast } from "./numerics/casts.js";
import { round } from "./numerics/rounder.js";
import { refuseScaled } from "./options/common.js";
import { checkOptions, type Input, type ScanOptions } from "./options/library.js";
import type { Report } from "./report/schema.js";
import { InputError } from "./support/errors.js";

export { reportSchema } from "./report/schema.js";
export type { Input, Report, ScanOptions };
export { InputError };

/**
 * Scans files, folders, globs or arrays in memory. A failed gate is in `report.gate`.
 * Rejects with an `InputError` for unusable input or options.
 */
export async function scan(inputs: Input | readonly Input[], options: ScanOptions = {}): Promise<Report> {
  return (await scanCommand([inputs].flat(), checkOptions(options))).report;
}

/** The function that rounds one number as the cast does, such as `rounder("bf16:toward-zero")`. */
export function rounder(cast: string): (x: number) => number {
  const parsed = parseCast(cast);
  refuseScaled([parsed]);
  return (x) => round(x, parsed);
}
