/** What `matmul` gives. With `--json` it is printed as it is. */
import type { Operand } from "../../inputs/open-tensors.js";
import type { Warning } from "../../support/errors.js";
import type { GpuName } from "./gpus.js";
import type { ProductStats } from "./product.js";

export interface MatmulResult {
  model: GpuName;
  x: Operand;
  w: Operand;
  /** W's format in the FP8 casts, if it was given one of its own. */
  wFormat: string | null;
  bias: Operand | null;
  /** Y's. */
  shape: number[];
  scale: number;
  rows: number;
  rowsComputed: number;
  sampled: boolean;
  warnings: Warning[];
  casts: Record<string, ProductStats>;
  advice: {
    budget: number;
    recommended: { cast: string } | null;
    suggestedLog2Scale: number | null;
    /** The casts that miss the budget more through their sums than through their operands. */
    failByAccumulation: string[];
    /** The casts that are within the budget on a sample, but whose FP16 sums could overflow in another row. */
    mayOverflow: string[];
  };
}
