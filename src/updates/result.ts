/** What `updates` gives. With `--json` it is printed as it is. */

import type { Skipped } from "../inputs/inputs.js";
import type { Operand } from "../inputs/open-tensors.js";
import type { Warning } from "../support/errors.js";

export interface LostUpdates {
  /** Those that are not zero. */
  updates: number;
  lost: number;
}

export interface UpdatesResult {
  source: "adam" | "difference";
  learningRates: number[];
  warnings: Warning[];
  tensors: (Operand & { count: number; casts: Record<string, LostUpdates> })[];
  total: { count: number; casts: Record<string, LostUpdates> };
  skipped: Skipped[];
}
