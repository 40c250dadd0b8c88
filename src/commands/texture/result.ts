/** What `texture` gives. With `--json` it is printed as it is. */
import type { Operand } from "../../inputs/open-tensors.js";
import type { Warning } from "../../support/errors.js";
import type { ChannelError, FilterStats, TexelFormat } from "./sampling.js";

export type Cause = "texels" | "weights";

export interface TextureResult {
  model: "h100";
  table: Operand;
  channels: number;
  points: number;
  seeded: boolean;
  warnings: Warning[];
  texels: Record<TexelFormat, { bytes: number; hardware: FilterStats; software: FilterStats }>;
  /** What causes more of the error of an FP16 texture that is filtered in hardware. Null if there is none. */
  dominant: Cause | null;
  /** The channel that fares worst in such a texture. Null if there is only one, and after an overflow. */
  worstChannel: (ChannelError & { dominant: Cause | null }) | null;
}
