/** The `matmul` and `texture` commands in the terminal. */

import { parseGpu, type Unconfirmed } from "../../hardware/gpus.js";
import type { ProductFigures } from "../../hardware/product.js";
import type { MatmulResult, TextureResult } from "../../hardware/results.js";
import type { FilterFigures } from "../../hardware/texture-sampling.js";
import type { Operand } from "../../inputs/open-tensors.js";
import { castLabel } from "../../numerics/casts.js";
import {
  byteSize,
  countAndShare,
  counted,
  figure,
  grouped,
  listed,
  percent,
  printable,
  scaleText,
  shapeText,
} from "../../support/text.js";
import { product } from "../../tensor/shape.js";
import { headline, INDENT, type Style, sections, table, titled, wrapped } from "./layout.js";

const UNCONFIRMED: Record<Unconfirmed, string> = {
  "tf32-group": "how many TF32 products are added at once",
  fp8: "any of this GPU's FP8 arithmetic",
  promotion: "how often an FP8 sum is promoted to float32",
  "lowest-exponent": "how the very smallest terms are cut, which this product has",
  epilogue: "how scales or a bias are applied to an FP8 sum",
};
/** A channel gets a line of its own when its error is this many times the pooled one. */
const FAR_WORSE = 4;

function named({ name, shape }: Operand): string {
  return `${printable(name)} ${shapeText(shape)}`;
}

function hasOption(id: string, option: string): boolean {
  return id.split(":").includes(option);
}

function productFailure({ advice, casts, model }: MatmulResult): string {
  const ids = Object.keys(casts);
  const onlyFp8 = ids.every((id) => id.startsWith("fp8"));
  if (Object.values(casts).some(({ error }) => error)) {
    const wider = onlyFp8 ? "Try 16 bits" : "Compute it in FP32";
    return `No selected cast is within the ${percent(advice.budget)} budget. ${wider}, or raise --budget.`;
  }
  if (onlyFp8) return "Every selected cast overflows. Give FP8 a scale, with :per-tensor or :per-row.";
  return `Every selected cast overflows. Use a lower --scale, or ${parseGpu(model).adders.bf16 ? "BF16 or TF32" : "FP32"}.`;
}

function accumulationRemedy(id: string): string {
  if (hasOption(id, "acc16")) return "Accumulate in float32: leave out :acc16.";
  if (hasOption(id, "fast")) return "Leave out :fast (use_fast_accum=False).";
  return id.startsWith("fp8")
    ? "16-bit operands are added with more bits."
    : "Add parts of K outside the tensor cores.";
}

function accumulationNote(id: string, { error }: ProductFigures, budget: number): string {
  const trouble = `In ${castLabel(id)} the trouble is accumulation`;
  const remedy = accumulationRemedy(id);
  if (!error) return `${trouble}, not the operands: they fit, and the sum overflows. ${remedy}`;
  const errors = `${figure(error.accumulation)} against ${figure(error.operands)}`;
  if (error.operands <= budget) return `${trouble}, not the operands: ${errors}. ${remedy}`;
  return `${trouble} more than the operands, ${errors}, but they alone miss the budget too.`;
}

function productAdvice(result: MatmulResult, style: Style): string[] {
  const { budget, recommended, suggestedLog2Scale, failByAccumulation } = result.advice;
  const error = recommended && result.casts[recommended.cast].error;
  const choice =
    recommended &&
    error &&
    `Use ${castLabel(recommended.cast)}: the cheapest cast within the ${percent(budget)} budget, at an L2 error of ${figure(error.l2)}.`;
  const notes = failByAccumulation.map((id) => accumulationNote(id, result.casts[id], budget));
  if (suggestedLog2Scale !== null)
    notes.push(`X is too small for FP16's normal range. Try --scale 2^${suggestedLog2Scale}.`);
  return [
    ...(choice ? headline(choice, "good", style) : headline(productFailure(result), "bad", style)),
    ...notes.flatMap((note) => wrapped(note, style.width)),
  ];
}

/** What the figures rest on. */
function productCaveats({ model, casts, rows, rowsComputed, sampled }: MatmulResult, { width }: Style): string[] {
  const marked = Object.keys(casts).filter((id) => casts[id].unconfirmed.length > 0);
  const parts = new Set(marked.flatMap((id) => casts[id].unconfirmed));
  const lines = [...parts].flatMap((part) => {
    const labels = marked.filter((id) => casts[id].unconfirmed.includes(part)).map(castLabel);
    const where = labels.length < marked.length ? ` (${listed(labels, labels.length)})` : "";
    return wrapped(`Not confirmed by a recording${where}: ${UNCONFIRMED[part]}.`, width, `${INDENT}* `);
  });
  if (parseGpu(model).recorded === "instructions")
    lines.push(...wrapped(`The ${model} model is checked on single instructions, not on whole products.`, width));
  const sample = `Estimated from a seeded sample of ${grouped(rowsComputed)} of X's ${grouped(rows)} rows, which can miss a rare overflow. --all computes every row.`;
  return sampled ? [...lines, ...wrapped(sample, width)] : lines;
}

export function renderMatmul(result: MatmulResult, style: Style): Iterable<string> {
  const { model, x, w, wFormat, bias, shape, scale, rows, rowsComputed } = result;
  const outputs = (product(shape) / rows) * rowsComputed;
  const body = Object.entries(result.casts).map(([id, { overflow, underflow, error, unconfirmed }]) => [
    unconfirmed.length > 0 ? `${castLabel(id)} *` : castLabel(id),
    ...[error?.l2, error?.operands, error?.accumulation, error?.maxAbs].map(figure),
    ...[overflow, underflow].map((count) => countAndShare(count, outputs)),
  ]);
  const facts = [`X ${named(x)}`, `W ${named(w)}`];
  if (bias) facts.push(`bias ${named(bias)}`);
  facts.push(`Y ${shapeText(shape)}`);
  if (scale !== 1) facts.push(`X scaled by ${scaleText(scale)}`);
  if (wFormat) facts.push(`W as ${castLabel(wFormat)} in the FP8 casts`);
  return sections(
    titled(`${model} tensor cores`, facts.join(", "), style),
    table(["Cast", "L2 error", "Operands", "Accumulation", "Largest |error|", "Overflow", "Lost to zero"], body, style),
    productCaveats(result, style),
    productAdvice(result, style),
  );
}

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
    const wayOut = fp32.software.error
      ? "Keep FP32 texels, or scale the table down."
      : "It overflows FP32 too, so scale it down.";
    return headline(`The texel format dominates: the table overflows FP16. ${wayOut}`, "bad", style);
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
  const worstCell = ({ worstChannel }: FilterFigures): string =>
    worstChannel ? `${figure(worstChannel.l2)} in ${worstChannel.index}` : figure(null);
  const cells = (figures: FilterFigures): string[] => [
    figure(figures.error?.l2),
    ...(channels > 1 ? [worstCell(figures)] : []),
    figure(figures.error?.maxAbs),
    ...[figures.overflow, figures.underflow].map((count) => countAndShare(count, points * channels)),
  ];
  // The format and the way share the first column, which is repeated when the table is split.
  const body = Object.entries(result.texels).flatMap(([format, texels]) =>
    (["hardware", "software"] as const).map((way) => [
      `${castLabel(format)}    ${way}`,
      byteSize(texels.bytes),
      ...cells(texels[way]),
    ]),
  );
  const facts = `table ${named(result.table)}, ${counted(channels, "channel")}, ${counted(points, seeded ? "seeded point" : "point")}`;
  const errors = channels > 1 ? ["L2 error", "Worst channel"] : ["L2 error"];
  return sections(
    titled("h100 texture unit", facts, style),
    table(["Texels  Filtered in", "Size", ...errors, "Largest |error|", "Overflow", "Lost to zero"], body, style),
    textureAdvice(result, style),
  );
}
