/** What `updates` gives. With `--json` it is printed as it is. */

import type { OptimizerName } from "../../inputs/adam/optimizer.js";
import type { Skipped } from "../../inputs/inputs.js";
import type { HeldTensor, Operand } from "../../inputs/open-tensors.js";
import type { StepUnit } from "../../model/steps.js";
import type { Warning } from "../../support/errors.js";
import type { UpdateSource } from "./lost.js";

export interface LostUpdates {
  /** Those that are not zero. */
  updates: number;
  lost: number;
  /** Those whose weight is past the format's range, before or after, if there are any. They are not also lost. */
  overflow?: number;
}

export interface Distance {
  count: number;
  unit: StepUnit;
}

/** Why the counts are not those of one step. */
export interface Doubt {
  code: "already-narrow" | "steps-apart" | "distance-unknown" | "no-update" | "left-out";
  /** A clause. */
  reason: string;
  /** Why an optimizer's state that is there gives no step, as a sentence. */
  stateFault?: string;
}

export interface Violation {
  limit: "lostUpdates" | "overflow" | "nonFinite" | "cannotTell" | "missing" | "unread";
  cast?: string;
  message: string;
}

export interface UpdatesResult {
  source: "adam" | "difference";
  /** Whose step was taken from the moments. */
  optimizers?: OptimizerName[];
  learningRates: number[];
  /** Between two checkpoints, if they say. */
  apart?: Distance;
  cannotTell?: Doubt;
  /** What the counts rest on, in sentences. */
  assumed: string[];
  warnings: Warning[];
  tensors: (Operand & { count: number; casts: Record<string, LostUpdates> })[];
  total: {
    count: number;
    /** The finite weights whose update is zero. */
    unmoved: number;
    nonFinite: number;
    /** The weights whose state could be another's. They are not in `count`. */
    leftOut: number;
    casts: Record<string, LostUpdates>;
  };
  skipped: Skipped[];
  gate: { passed: boolean; violations: Violation[] } | null;
}

/** What a way of finding the updates gives. */
export interface FoundUpdates extends Omit<UpdatesResult, "tensors" | "total" | "gate"> {
  weights: (UpdateSource & HeldTensor)[];
  leftOut: number;
}

export function passedOver({ file, name }: HeldTensor, code: string, reason: string): Skipped {
  return { file, name, code, reason };
}
