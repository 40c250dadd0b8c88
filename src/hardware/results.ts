/** What `matmul` and `texture` give. With `--json` these are printed as they are. */
import type { Operand } from "../inputs/open-tensors.js";
import type { Warning } from "../support/errors.js";
import type { ProductFigures } from "./product.js";
import type { FilterFigures, TexelFormat } from "./texture-sampling.js";

export interface MatmulResult {
  model: "h100";
  x: Operand;
  w: Operand;
  bias: Operand | null;
  /** Y's. */
  shape: number[];
  scale: number;
  rows: number;
  rowsComputed: number;
  sampled: boolean;
  warnings: Warning[];
  casts: Record<string, ProductFigures>;
  advice: { budget: number; recommended: { cast: string } | null; suggestedLog2Scale: number | null };
}

export interface TextureResult {
  model: "h100";
  table: Operand;
  channels: number;
  points: number;
  seeded: boolean;
  warnings: Warning[];
  texels: Record<TexelFormat, { bytes: number; hardware: FilterFigures; software: FilterFigures }>;
  /** What causes more of the error of an FP16 texture that is filtered in hardware. Null if there is none. */
  dominant: "texels" | "weights" | null;
}
