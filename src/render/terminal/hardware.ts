/** The `matmul` and `texture` commands in the terminal. */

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
  percent,
  printable,
  scaleText,
  shapeText,
} from "../../support/text.js";
import { product } from "../../tensor/shape.js";
import { headline, type Style, sections, table, titled, wrapped } from "./layout.js";

function named({ name, shape }: Operand): string {
  return `${printable(name)} ${shapeText(shape)}`;
}

function productAdvice({ advice, casts }: MatmulResult, style: Style): string[] {
  const { budget, recommended, suggestedLog2Scale } = advice;
  const error = recommended && casts[recommended.cast].error;
  const failure = Object.values(casts).every((figures) => !figures.error)
    ? "Every selected cast overflows. Use a lower --scale, or BF16 or TF32."
    : `No selected cast is within the ${percent(budget)} budget. Compute it in FP32, or raise --budget.`;
  const choice =
    recommended &&
    error &&
    `Use ${castLabel(recommended.cast)}: the cheapest cast within the ${percent(budget)} budget, at an L2 error of ${figure(error.l2)}.`;
  const lines = choice ? headline(choice, "good", style) : headline(failure, "bad", style);
  const hint = `X is too small for FP16's normal range. Try --scale 2^${suggestedLog2Scale}.`;
  return suggestedLog2Scale === null ? lines : [...lines, ...wrapped(hint, style.width)];
}

export function renderMatmul(result: MatmulResult, style: Style): Iterable<string> {
  const { x, w, bias, shape, scale, rows, rowsComputed, sampled } = result;
  const outputs = (product(shape) / rows) * rowsComputed;
  const body = Object.entries(result.casts).map(([id, { overflow, underflow, error }]) => [
    castLabel(id),
    ...[error?.l2, error?.operands, error?.accumulation, error?.maxAbs].map(figure),
    ...[overflow, underflow].map((count) => countAndShare(count, outputs)),
  ]);
  const operands = [
    `X ${named(x)}`,
    `W ${named(w)}`,
    bias && `bias ${named(bias)}`,
    `Y ${shapeText(shape)}`,
    scale !== 1 && `X scaled by ${scaleText(scale)}`,
  ];
  const sample = `Estimated from a seeded sample of ${grouped(rowsComputed)} of X's ${grouped(rows)} rows, which can miss a rare overflow. --all computes every row.`;
  return sections(
    titled("h100 tensor cores", operands.filter(Boolean).join(", "), style),
    table(["Cast", "L2 error", "Operands", "Accumulation", "Largest |error|", "Overflow", "Lost to zero"], body, style),
    sampled ? wrapped(sample, style.width) : [],
    productAdvice(result, style),
  );
}

function textureAdvice({ texels: { fp32, fp16 }, dominant }: TextureResult, style: Style): string[] {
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
  const remedy = dominant === "weights" ? "interpolate in software" : "keep FP32 texels";
  return [
    ...headline(finding, "good", style),
    ...wrapped(`An FP16 texture with hardware filtering has ${fromBoth}. For less, first ${remedy}.`, style.width),
  ];
}

export function renderTexture(result: TextureResult, style: Style): Iterable<string> {
  const { points, channels, seeded } = result;
  const cells = ({ error, overflow, underflow }: FilterFigures): string[] => [
    figure(error?.l2),
    figure(error?.maxAbs),
    ...[overflow, underflow].map((count) => countAndShare(count, points * channels)),
  ];
  const body = Object.entries(result.texels).flatMap(([format, texels]) =>
    (["hardware", "software"] as const).map((way) => [
      castLabel(format),
      way,
      byteSize(texels.bytes),
      ...cells(texels[way]),
    ]),
  );
  const facts = `table ${named(result.table)}, ${counted(channels, "channel")}, ${counted(points, seeded ? "seeded point" : "point")}`;
  return sections(
    titled("h100 texture unit", facts, style),
    table(["Texels", "Filtered in", "Size", "L2 error", "Largest |error|", "Overflow", "Lost to zero"], body, style),
    textureAdvice(result, style),
  );
}
