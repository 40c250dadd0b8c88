import { castLabel } from "../../numerics/casts.js";
import { operandText } from "../../output/operands.js";
import { headline, type Style, sections, table, titled, wrapped } from "../../output/terminal/layout.js";
import { byteSize, countAndShare, counted, figure } from "../../support/text.js";
import type { TextureResult } from "./result.js";
import type { FilterStats } from "./sampling.js";

/** A channel gets a line of its own when its error is this many times the pooled one. */
const FAR_WORSE = 4;

function channelAdvice({ texels, worstChannel }: TextureResult, style: Style): string[] {
  const pooled = texels.fp16.hardware.error;
  if (!worstChannel || !pooled || worstChannel.l2 <= FAR_WORSE * pooled.l2) return [];
  const cause =
    worstChannel.dominant === "texels"
      ? "from the texel format. Scale that channel up, or keep FP32 texels."
      : "from the 256-level weights. Interpolate it in software.";
  const finding = `Channel ${worstChannel.index} fares far worse than the whole in FP16: ${figure(worstChannel.l2)}, ${cause}`;
  return headline(finding, "warning", style);
}

function textureAdvice(result: TextureResult, style: Style): string[] {
  const { dominant } = result;
  const { fp32, fp16 } = result.texels;
  if (dominant === null)
    return headline("Neither FP16 texels nor the 256-level weights add any error at these points.", "good", style);
  if (!fp16.software.error) {
    const hint = fp32.software.error
      ? "Keep FP32 texels, or scale the table down."
      : "It overflows FP32 too, so scale it down.";
    return headline(`The texel format dominates: the table overflows FP16. ${hint}`, "bad", style);
  }
  const [fromTexels, fromWeights, fromBoth] = [fp16.software, fp32.hardware, fp16.hardware].map(({ error }) =>
    figure(error?.l2),
  );
  const finding =
    dominant === "weights"
      ? `The 256-level weights dominate the error: ${fromWeights}, against ${fromTexels} from FP16 texels.`
      : `The texel format dominates the error: ${fromTexels} from FP16, against ${fromWeights} from the 256-level weights.`;
  const aboutChannel = channelAdvice(result, style);
  if (aboutChannel.length > 0)
    return [...aboutChannel, ...wrapped(`Over all channels, ${finding.replace("The", "the")}`, style.width)];
  const remedy = dominant === "weights" ? "interpolate in software" : "keep FP32 texels";
  return [
    ...headline(finding, "good", style),
    ...wrapped(`An FP16 texture with hardware filtering has ${fromBoth}. For less, first ${remedy}.`, style.width),
  ];
}

export function renderTexture(result: TextureResult, style: Style): Iterable<string> {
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
  const body = Object.entries(result.texels).flatMap(([format, texels]) =>
    (["hardware", "software"] as const).map((way) => [
      `${castLabel(format)}    ${way}`,
      byteSize(texels.bytes),
      ...cells(texels[way]),
    ]),
  );
  const facts = `table ${operandText(result.table)}, ${counted(channels, "channel")}, ${counted(points, seeded ? "seeded point" : "point")}`;
  const errors = channels > 1 ? ["L2 error", "Worst channel"] : ["L2 error"];
  return sections(
    titled("h100 texture unit", facts, style),
    table(["Texels  Filtered in", "Size", ...errors, "Largest |error|", "Overflow", "Lost to zero"], body, style),
    textureAdvice(result, style),
  );
}
