/** What `matmul` and `texture` give. With `--json` these are printed as they are. */
import type { Operand } from "../inputs/open-tensors.js";
import type { Warning } from "../support/errors.js";
import type { GpuName } from "./gpus.js";
import type { ProductFigures } from "./product.js";
import type { ChannelError, FilterFigures, TexelFormat } from "./texture-sampling.js";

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
  casts: Record<string, ProductFigures>;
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

export type Cause = "texels" | "weights";

export interface TextureResult {
  model: "h100";
  table: Operand;
  channels: number;
  points: number;
  seeded: boolean;
  warnings: Warning[];
  texels: Record<TexelFormat, { bytes: number; hardware: FilterFigures; software: FilterFigures }>;
  /** What causes more of the error of an FP16 texture that is filtered in hardware. Null if there is none. */
  dominant: Cause | null;
  /** The channel that fares worst in such a texture. Null if there is only one, and after an overflow. */
  worstChannel: (ChannelError & { dominant: Cause | null }) | null;
}
