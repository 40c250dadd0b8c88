/** The lines that put a recipe into the user's program. Each does what the replay did, and no more. */

import { RECIPES, type RecipeId } from "../../../numerics/recipes.js";
import type { TriedCall } from "../../../read/recording/replay.js";
import type { Assessment } from "../../../report/assessment.js";
import type { Fix } from "../../../report/trial/schema.js";
import { fixesIn, recipeIn, type TrialAssessment } from "../../../report/trial/trial.js";
import { errorText, keptText, nameText } from "../../../report/trial/wording.js";
import { greatest, groupBy } from "../../../support/collections.js";
import { percent, spelledOut } from "../../../support/text.js";
import type { Paste, View } from "../../view.js";
import { scalerLine } from "../wording/scale-advice.js";

type Program = TriedCall["program"];

const ALLOW_TF32 = "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True";
const SCALER_USE = "# In each step: scaler.scale(loss).backward(); scaler.step(optimizer); scaler.update()";

/** Lightning's "bf16-true" also narrows the default dtype, so it is not the whole recipe, and is not offered. */
function frameworkSwitch(id: RecipeId, program: Program): string | undefined {
  const { format, style } = RECIPES[id];
  if (program === "trainer" && style !== "whole") return `args = TrainingArguments(..., ${format}=True)`;
  if (style !== "autocast" || program === "plain") return undefined;
  if (program === "accelerate") return `accelerator = Accelerator(mixed_precision="${format}")`;
  return `trainer = Trainer(..., precision="${format === "fp16" ? "16" : "bf16"}-mixed")`;
}

function plainSwitch(id: RecipeId, training: boolean): string {
  const { format, style } = RECIPES[id];
  const dtype = format === "fp16" ? "torch.float16" : "torch.bfloat16";
  if (style === "tf32") return ALLOW_TF32;
  if (style === "whole") return `model.to(${dtype})  # and each floating input: x.to(${dtype})`;
  return `with torch.autocast("cuda", dtype=${dtype}):\n    ...  # the forward pass${training ? " and the loss" : ""}`;
}

/** The frameworks' switches bring a GradScaler with them. */
function scalerLines(id: RecipeId, program: Program, assessment: Assessment): string[] {
  if (id !== "fp16:autocast" || !assessment.trial?.training) return [];
  const own = frameworkSwitch(id, program);
  if (own) return [own];
  const line = assessment.stepWindows.length > 0 ? scalerLine(assessment) : undefined;
  return [line ?? "scaler = torch.amp.GradScaler()", SCALER_USE];
}

/** The code comes from a file, so nothing in it but its line breaks may act on a terminal. */
function fixPaste(id: RecipeId, model: string, fix: Fix, code: string, after: string[]): Paste {
  const share = fix.weightShare > 0 ? ` (${percent(fix.weightShare)} of the weights)` : "";
  return {
    caption:
      `For ${RECIPES[id].label} with ${keptText(fix)} in FP32${share}, which gave ${errorText(fix.error)}, ` +
      `paste this once, where "model" is your ${nameText(model)} in FP32:`,
    code: [...code.trimEnd().split("\n").map(spelledOut), ...after].join("\n"),
  };
}

/** One for each model that needs a fix, and one for all the others. None for FP8, which PyTorch alone cannot run. */
function pastesFor(id: RecipeId, trial: TrialAssessment, assessment: Assessment): Paste[] {
  if (id === "fp8") return [];
  const program = trial.calls.find((call) => call.program !== "plain")?.program ?? "plain";
  const scaler = scalerLines(id, program, assessment);
  const pastes: Paste[] = [];
  const others: string[] = [];
  for (const [model, parts] of groupBy(trial.modules, (module) => module.model)) {
    const fix = greatest(fixesIn(recipeIn(parts, id)), ({ error }) => error);
    if (fix?.code) pastes.push(fixPaste(id, model, fix, fix.code, pastes.length === 0 ? scaler : []));
    else if (parts.some(({ weights }) => weights > 0)) others.push(model);
  }
  const { label, style } = RECIPES[id];
  const switchLines = frameworkSwitch(id, program) ?? plainSwitch(id, trial.training);
  if (pastes.length === 0)
    return [{ caption: `For ${label}:`, code: [...new Set([switchLines, ...scaler])].join("\n") }];
  // A fix for TF32 turns it on for the whole process.
  if (others.length === 0 || style === "tf32") return pastes;
  return [...pastes, { caption: `For ${others.map(nameText).join(", ")}:`, code: switchLines }];
}

/** One recipe's lines must not be taken for more of another's. */
function offered(pastes: Paste[], id: RecipeId, { recommended }: TrialAssessment): Paste[] {
  const [first, ...rest] = pastes;
  if (!first || !recommended || id === recommended) return pastes;
  return [
    { ...first, caption: `Or, in place of that, ${first.caption[0].toLowerCase()}${first.caption.slice(1)}` },
    ...rest,
  ];
}

/** The recommended recipe and, if that needs no fix, the best one that does: its user may have no other choice. */
export function pastesOf(trial: TrialAssessment, assessment: Assessment): Pick<View, "pastes" | "morePastes"> {
  const { modules, recommended, usable, doubts } = trial;
  const fixed = usable.filter((id) => !doubts.has(id) && fixesIn(recipeIn(modules, id)).length > 0);
  const first = recommended ? [recommended] : [];
  const other = fixed.find((id) => !recommended || RECIPES[id].format !== RECIPES[recommended].format);
  if (other && !(recommended && fixed.includes(recommended))) first.push(other);
  const pastesIn = (id: RecipeId): Paste[] => offered(pastesFor(id, trial, assessment), id, trial);
  return { pastes: first.flatMap(pastesIn), morePastes: fixed.filter((id) => !first.includes(id)).flatMap(pastesIn) };
}
