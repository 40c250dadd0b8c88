/** What `compare` gives. With `--json` it is printed as it is, and an Infinity as null. */

import type { Skipped } from "../../inputs/inputs.js";
import type { Place } from "../../inputs/matching.js";
import type { Operand } from "../../inputs/open-tensors.js";
import type { Warning } from "../../support/errors.js";

export interface Fault {
  limit: "shape" | "nonFinite" | "check" | "l2Error" | "missing" | "unread";
  /** What follows the tensor's name in a sentence. */
  message: string;
}

/** A constant that was out of the other type's range, and still does its work. */
export interface Clamped {
  kind: "mask" | "epsilon";
  from: number;
  to: number;
}

/** The file, name, dtype and shape are the reference's. The errors are null if the other has another shape. */
export interface ComparedTensor extends Operand {
  count: number;
  other: Operand & { quantised?: string };
  /** ‖other − reference‖ / ‖reference‖, over the places where both are finite. */
  l2: number | null;
  /** What the other's type or scheme alone would give. */
  expectedL2: number | null;
  /** The largest difference. */
  maxAbs: number | null;
  /** How many of the other's values are newly NaN or Inf. */
  nonFinite: number;
  fault?: Fault;
  /** It passes, and is left out of the total's errors. */
  clamped?: Clamped;
}

export interface Comparison {
  reference: string;
  other: string;
  maxL2Error?: number;
  warnings: Warning[];
  /** In the reference's order. */
  tensors: ComparedTensor[];
  total: { count: number; l2: number; expectedL2: number; maxAbs: number; nonFinite: number };
  onlyInReference: string[];
  onlyInOther: string[];
  skipped: Skipped[];
  gate: { passed: boolean; violations: (Place & Fault)[] } | null;
}
