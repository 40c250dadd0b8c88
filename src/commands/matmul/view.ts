/** How a product fares, and what is said of it. */

import type { Operand } from "../../inputs/open-tensors.js";
import { castLabel } from "../../numerics/casts.js";
import { operandText } from "../../output/operands.js";
import type { Answer, View } from "../../output/view.js";
import type { Warning } from "../../support/errors.js";
import { countAndShare, figure, grouped, listed, percent, scaleText, shapeText } from "../../support/text.js";
import { product } from "../../tensor/shape.js";
import type { Advice } from "./advice.js";
import { parseGpu, type Unconfirmed } from "./gpus.js";
import type { ProductStats } from "./product.js";

/** With `--json` it is printed as it is. */
export interface MatmulResult {
  model: string;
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
  advice: Advice;
}

const UNCONFIRMED: Record<Unconfirmed, string> = {
  "tf32-group": "how many TF32 products are added at once",
  fp8: "any of this GPU's FP8 arithmetic",
  promotion: "how often an FP8 sum is promoted to float32",
  "lowest-exponent": "how the very smallest terms are cut, which this product has",
  epilogue: "how scales or a bias are applied to an FP8 sum",
};

function productFailure({ advice, casts, model }: MatmulResult): string {
  const ids = Object.keys(casts);
  if (advice.mayOverflow.length > 0) return "The sample cannot show that a selected cast holds.";
  const onlyFp8 = ids.every((id) => id.startsWith("fp8"));
  if (Object.values(casts).some(({ error }) => error)) {
    const wider = onlyFp8 ? "Try 16 bits" : "Compute it in FP32";
    return `No selected cast is within the ${percent(advice.budget)} budget. ${wider}, or raise --budget.`;
  }
  if (onlyFp8) return "Every selected cast overflows. Give FP8 a scale, with :per-tensor or :per-row.";
  return `Every selected cast overflows. Use a lower --scale, or ${parseGpu(model).adders.bf16 ? "BF16 or TF32" : "FP32"}.`;
}

function accumulationRemedy(id: string): string {
  if (id.endsWith(":acc16")) return "Accumulate in float32: leave out :acc16.";
  if (id.endsWith(":fast")) return "Leave out :fast (use_fast_accum=False).";
  return id.startsWith("fp8")
    ? "16-bit operands are added with more bits."
    : "Add parts of K outside the tensor cores.";
}

function accumulationNote(id: string, { error }: ProductStats, budget: number): string {
  const trouble = `In ${castLabel(id)} the trouble is accumulation`;
  const remedy = accumulationRemedy(id);
  if (!error) return `${trouble}, not the operands: they fit, and the sum overflows. ${remedy}`;
  const errors = `${figure(error.accumulation)} against ${figure(error.operands)}`;
  if (error.operands <= budget) return `${trouble}, not the operands: ${errors}. ${remedy}`;
  return `${trouble} more than the operands, ${errors}, but they alone miss the budget too.`;
}

function answerOf(result: MatmulResult): Answer {
  const { budget, recommended, suggestedLog2Scale, failByAccumulation, mayOverflow } = result.advice;
  const details = failByAccumulation.map((id) => accumulationNote(id, result.casts[id], budget));
  for (const id of mayOverflow)
    details.push(`${castLabel(id)} holds on the sample, but its sums could overflow in another row. --all settles it.`);
  if (suggestedLog2Scale !== null)
    details.push(`X is too small for FP16's normal range. Try --scale 2^${suggestedLog2Scale}.`);
  if (!recommended) return { tone: "bad", headline: productFailure(result), details };
  const l2 = figure(result.casts[recommended.cast].error?.l2);
  const headline = `For this product, ${castLabel(recommended.cast)} is the cheapest cast within the ${percent(budget)} budget: L2 error ${l2}.`;
  return { tone: "good", headline, details };
}

/** What the figures rest on. */
function productCaveats({ model, casts, rows, rowsComputed, sampled }: MatmulResult): string[] {
  const marked = Object.keys(casts).filter((id) => casts[id].unconfirmed.length > 0);
  const parts = new Set(marked.flatMap((id) => casts[id].unconfirmed));
  const notes = [...parts].map((part) => {
    const labels = marked.filter((id) => casts[id].unconfirmed.includes(part)).map(castLabel);
    const where = labels.length < marked.length ? ` (${listed(labels, labels.length)})` : "";
    return `* Not confirmed by a recording${where}: ${UNCONFIRMED[part]}.`;
  });
  if (parseGpu(model).recorded === "instructions")
    notes.push(`The ${model} model is checked on single instructions, not on whole products.`);
  const sample = `Estimated from a seeded sample of ${grouped(rowsComputed)} of X's ${grouped(rows)} rows. --all computes every row.`;
  return sampled ? [...notes, sample] : notes;
}

export function viewOf(result: MatmulResult): View {
  const { model, x, w, wFormat, bias, shape, scale, rows, rowsComputed } = result;
  const outputs = (product(shape) / rows) * rowsComputed;
  const body = Object.entries(result.casts).map(([id, { overflow, underflow, error, unconfirmed }]) => [
    unconfirmed.length > 0 ? `${castLabel(id)} *` : castLabel(id),
    ...[error?.l2, error?.operands, error?.accumulation, error?.maxAbs].map(figure),
    ...[overflow, underflow].map((count) => countAndShare(count, outputs)),
  ]);
  const facts = [`X ${operandText(x)}`, `W ${operandText(w)}`];
  if (bias) facts.push(`bias ${operandText(bias)}`);
  facts.push(`Y ${shapeText(shape)}`);
  if (scale !== 1) facts.push(`X scaled by ${scaleText(scale)}`);
  if (wFormat) facts.push(`W as ${castLabel(wFormat)} in the FP8 casts`);
  const headings = ["Cast", "L2 error", "Operands", "Accumulation", "Largest |error|", "Overflow", "Lost to zero"];
  return {
    title: `${model} tensor cores`,
    facts: facts.join(", "),
    ...answerOf(result),
    listings: [{ headings, rows: body }],
    notes: productCaveats(result),
  };
}
