/** What `updates` gives. With `--json` it is printed as it is. */

import type { Skipped } from "../inputs/inputs.js";
import type { HeldTensor, Operand } from "../inputs/open-tensors.js";
import type { Warning } from "../support/errors.js";
import type { UpdateSource } from "./lost.js";
import type { OptimizerName } from "./optimizer.js";
import type { Distance } from "./steps-apart.js";

export interface LostUpdates {
  /** Those that are not zero. */
  updates: number;
  lost: number;
  /** Those whose weight is past the format's range, before or after, if there are any. They are not also lost. */
  overflow?: number;
}

export interface UpdatesResult {
  source: "adam" | "difference";
  /** Whose step was taken from the moments. */
  optimizers?: OptimizerName[];
  learningRates: number[];
  /** Between two checkpoints, if they say. */
  apart?: Distance;
  /** What the counts rest on, in sentences. */
  assumed: string[];
  warnings: Warning[];
  tensors: (Operand & { count: number; casts: Record<string, LostUpdates> })[];
  total: { count: number; casts: Record<string, LostUpdates> };
  skipped: Skipped[];
}

/** What a way of finding the updates gives. */
export interface FoundUpdates extends Omit<UpdatesResult, "tensors" | "total"> {
  weights: (UpdateSource & HeldTensor)[];
}
