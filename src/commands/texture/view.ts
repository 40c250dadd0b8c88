/** How a texture fares, and what is said of it. */

import type { Operand } from "../../inputs/open-tensors.js";
import { castLabel } from "../../numerics/casts.js";
import { operandText } from "../../output/operands.js";
import type { Answer, View } from "../../output/view.js";
import type { Warning } from "../../support/errors.js";
import { byteSize, countAndShare, counted, figure } from "../../support/text.js";
import type { ChannelError, FilterStats } from "./sampling.js";

export type Cause = "texels" | "weights";

/** With `--json` it is printed as it is. */
export interface TextureResult {
  model: "h100";
  table: Operand;
  channels: number;
  points: number;
  seeded: boolean;
  warnings: Warning[];
  texels: Record<"fp32" | "fp16", { bytes: number; hardware: FilterStats; software: FilterStats }>;
  /** What causes more of the error of an FP16 texture that is filtered in hardware. Null if there is none. */
  dominant: Cause | null;
  /** The channel that fares worst in such a texture. Null if there is only one, and after an overflow. */
  worstChannel: (ChannelError & { dominant: Cause | null }) | null;
}

/** A channel gets a line of its own when its error is this many times the pooled one. */
const FAR_WORSE = 4;

function channelFinding({ texels, worstChannel }: TextureResult): string | undefined {
  const pooled = texels.fp16.hardware.error;
  if (!worstChannel || !pooled || worstChannel.l2 <= FAR_WORSE * pooled.l2) return undefined;
  const cause =
    worstChannel.dominant === "texels"
      ? "from the texel format. Scale that channel up, or keep FP32 texels."
      : "from the 256-level weights. Interpolate it in software.";
  return `Channel ${worstChannel.index} fares far worse than the whole in FP16: ${figure(worstChannel.l2)}, ${cause}`;
}

function answerOf(result: TextureResult): Answer {
  const { dominant } = result;
  const { fp32, fp16 } = result.texels;
  if (dominant === null) {
    const headline = "Neither FP16 texels nor the 256-level weights add any error at these points.";
    return { tone: "good", headline, details: [] };
  }
  if (!fp16.software.error) {
    const hint = fp32.software.error
      ? "Keep FP32 texels, or scale the table down."
      : "It overflows FP32 too, so scale it down.";
    return { tone: "bad", headline: "The texel format dominates: the table overflows FP16.", details: [hint] };
  }
  const [fromTexels, fromWeights, fromBoth] = [fp16.software, fp32.hardware, fp16.hardware].map(({ error }) =>
    figure(error?.l2),
  );
  const finding =
    dominant === "weights"
      ? `256-level weights dominate the error: ${fromWeights}, against ${fromTexels} from FP16 texels.`
      : `texel format dominates the error: ${fromTexels} from FP16, against ${fromWeights} from the 256-level weights.`;
  const ofChannel = channelFinding(result);
  if (ofChannel) return { tone: "warning", headline: ofChannel, details: [`Over all channels, the ${finding}`] };
  const remedy = dominant === "weights" ? "interpolate in software" : "keep FP32 texels";
  const detail = `An FP16 texture with hardware filtering has ${fromBoth}. For less, first ${remedy}.`;
  return { tone: "good", headline: `The ${finding}`, details: [detail] };
}

export function viewOf(result: TextureResult): View {
  const { points, channels, seeded } = result;
  const worstCell = ({ worstChannel }: FilterStats): string =>
    worstChannel ? `${figure(worstChannel.l2)} in ${worstChannel.index}` : figure(null);
  const cells = (stats: FilterStats): string[] => [
    figure(stats.error?.l2),
    ...(channels > 1 ? [worstCell(stats)] : []),
    figure(stats.error?.maxAbs),
    ...[stats.overflow, stats.underflow].map((count) => countAndShare(count, points * channels)),
  ];
  // The format and the way share the first column, which is repeated when the table is split.
  const rows = Object.entries(result.texels).flatMap(([format, texels]) =>
    (["hardware", "software"] as const).map((way) => [
      `${castLabel(format)}    ${way}`,
      byteSize(texels.bytes),
      ...cells(texels[way]),
    ]),
  );
  const facts = `table ${operandText(result.table)}, ${counted(channels, "channel")}, ${counted(points, seeded ? "seeded point" : "point")}`;
  const errors = channels > 1 ? ["L2 error", "Worst channel"] : ["L2 error"];
  const headings = ["Texels  Filtered in", "Size", ...errors, "Largest |error|", "Overflow", "Lost to zero"];
  return { title: "h100 texture unit", facts, ...answerOf(result), listings: [{ headings, rows }], notes: [] };
}
