/** The sentences that a trial's report opens with, and its caveats. */

import { RECIPES, type RecipeId } from "../../../numerics/recipes.js";
import type { Assessed } from "../../../report/assemble.js";
import { isIncomplete, unreadAmong } from "../../../report/coverage.js";
import { holdsWithFix } from "../../../report/trial/modules.js";
import { NOTABLE_ERROR } from "../../../report/trial/settings.js";
import type { Doubt } from "../../../report/trial/training.js";
import { fixesIn, recipeIn, type TrialAssessment } from "../../../report/trial/trial.js";
import { errorText, keptText, nameText, recipeLabels } from "../../../report/trial/wording.js";
import { placeText } from "../../../report/wording.js";
import { groupBy } from "../../../support/collections.js";
import { figure, listed, printable } from "../../../support/text.js";
import { isSixteenBit } from "../../../tensor/dtypes.js";
import type { Answer } from "../../view.js";
import { windowSentences } from "../wording/scale-advice.js";

/** Two lines of a narrow terminal. What does not fit is in the table. */
const LONGEST_HEADLINE = 150;

/** What all the modules keep in FP32 in a recipe. */
function keptIn(id: RecipeId, { modules }: TrialAssessment): string {
  const fixes = fixesIn(recipeIn(modules, id));
  const every = (part: "modules" | "inputs" | "lines"): string[] => [...new Set(fixes.flatMap((fix) => fix[part]))];
  return keptText({ modules: every("modules"), inputs: every("inputs"), lines: every("lines") }, 2);
}

function recommendation(id: RecipeId, trial: TrialAssessment): string {
  const kept = keptIn(id, trial);
  const needs = [];
  if (kept) needs.push(`${kept} in FP32`);
  if (trial.training && id === "fp16:autocast") needs.push("a loss scale");
  return `Use ${RECIPES[id].label}${needs.length > 0 ? `, with ${needs.join(", and ")}` : ""}.`;
}

function refusal({ unseen, modules, recipes, usable }: TrialAssessment): string {
  if (unseen.length > 0) {
    const [{ name, allZero }] = unseen;
    const why = allZero ? "gave only zeros" : "could not be replayed";
    return `No recipe is recommended: ${nameText(name)} ${why}.`;
  }
  if (usable.length > 0) return "No recipe is recommended: the outputs alone do not settle it.";
  if (recipes.length === 1)
    return `${RECIPES[recipes[0].id].label} ${recipes[0].verdict === "breaks" ? "breaks" : "is degraded"}.`;
  if (modules.every(({ recommended }) => recommended)) return "No one recipe holds for every module.";
  return recipes.some(({ id }) => id === "tf32") ? "Stay in FP32: no recipe holds." : "No selected recipe holds.";
}

/** What becomes of a recipe that does not hold, for one such recipe and for several. */
function fateOf(id: RecipeId, trial: TrialAssessment): [string, string] {
  const own = recipeIn(trial.modules, id);
  if (own.every(holdsWithFix)) {
    const kept = keptIn(id, trial);
    const need = trial.recommended && keptIn(trial.recommended, trial) === kept ? "the same" : `${kept} in FP32`;
    return [`needs ${need}`, `need ${need}`];
  }
  if (own.some(({ verdict }) => verdict === "breaks")) return ["breaks", "break"];
  const codes = own.flatMap(({ faults }) => faults.map(({ code }) => code));
  return codes.includes("lost-updates") ? ["loses updates", "lose updates"] : ["is degraded", "are degraded"];
}

function aboutTheOthers(trial: TrialAssessment): string[] {
  const failing = trial.recipes.filter(({ id, verdict }) => verdict !== "holds" && id !== trial.recommended);
  // "The same" must follow the recommendation.
  const keptByBest = trial.recommended && keptIn(trial.recommended, trial);
  const isAlike = (id: RecipeId): number => Number(Boolean(keptByBest) && keptIn(id, trial) === keptByBest);
  failing.sort((left, right) => isAlike(right.id) - isAlike(left.id));
  const fates = failing.map(({ id }) => ({ id, fate: fateOf(id, trial) }));
  return [...groupBy(fates, ({ fate }) => fate[0]).values()].map((alike) => {
    const labels = recipeLabels(alike.map(({ id }) => id));
    return `${listed(labels, 6)} ${alike[0].fate[labels.length > 1 ? 1 : 0]}.`;
  });
}

function headlineOf(trial: TrialAssessment): string {
  const { recommended, recipes } = trial;
  if (!recommended) return refusal(trial);
  let headline = recommendation(recommended, trial);
  if (recipes.length > 1 && recipes.every(({ id, verdict }) => verdict === "holds" && !trial.doubts.has(id)))
    return `${headline} Every recipe holds.`;
  for (const sentence of aboutTheOthers(trial)) {
    if (headline.length + sentence.length < LONGEST_HEADLINE) headline += ` ${sentence}`;
  }
  return headline;
}

function doubtSentence(doubt: Doubt, labels: string, { assessment }: Assessed, trial: TrialAssessment): string {
  if (doubt === "first-steps")
    return `In ${labels} these steps hold, but 16-bit weights lose more of each update as training goes on and the updates shrink.`;
  if (doubt === "needs-scaler")
    return `${labels} is not recommended: its gradients need a loss scale, and a GradScaler refuses FP16 weights.`;
  if (doubt === "all-skipped")
    return `${labels} is not recommended: the loss scaler skipped every tried step. Try later ones with --steps.`;
  if (doubt === "unreplayed-overflow") {
    const [first] = trial.unreplayedOverflows;
    return `${labels} is not recommended: ${placeText(first)} reaches ${figure(first.maxAbs)}, in a call that was not replayed.`;
  }
  const unjudged = assessment.runs?.flatMap((run) => run.unjudged).at(0);
  const why = unjudged
    ? `${nameText(unjudged.optimizer)}: ${printable(unjudged.reason)}`
    : "none was taken in the chosen steps";
  return `The optimizer's step was not measured (${why}), so ${labels} may lose updates.`;
}

/** Where a module could do with a cheaper recipe than the others. */
function byModuleSentence({ modules, recommended }: TrialAssessment): string[] {
  const weighty = modules.filter(({ weights }) => weights > 0);
  const styleOf = (id: RecipeId | null): string => (id ? RECIPES[id].style : "");
  if (weighty.length < 2 || weighty.every((module) => styleOf(module.recommended) === styleOf(recommended))) return [];
  const choices = weighty.flatMap(({ name, recommended: own }) =>
    own ? `${RECIPES[own].label} for ${nameText(name)}` : [],
  );
  return choices.length > 0 ? [`Each by itself: ${listed(choices, 4)}.`] : [];
}

export function trialAnswer(assessed: Assessed, trial: TrialAssessment): Answer {
  const { report } = assessed;
  const unread = unreadAmong(report.skipped);
  const details = unread.slice(0, 3).map(({ name, reason }) => `Not read: ${nameText(name)} (${printable(reason)}).`);
  if (unread.length > 3) details.push(`${unread.length - 3} more were not read: the JSON report lists them.`);
  const zeros = trial.modules.filter(({ allZero }) => allZero).map(({ name }) => nameText(name));
  if (zeros.length > 0) {
    const hint = trial.training ? "Try later steps with --steps." : "Try it with trained weights and real inputs.";
    details.push(`The all-zero output of ${listed(zeros)}, as from a zero-initialised head, shows nothing. ${hint}`);
  }
  const { findings } = report.advice;
  const alarms = findings.filter(({ severity }) => severity === "error").map(({ message }) => message);
  const isQualified = details.length > 0 || alarms.length > 0 || report.gate?.passed === false;
  const tone = isQualified ? "warning" : "good";
  return {
    tone: trial.recommended ? tone : "bad",
    headline: `${headlineOf(trial)}${report.runs?.some(isIncomplete) ? " But the recording is partial." : ""}`,
    details: [...details, ...byModuleSentence(trial)],
    alarm: alarms.join(" ") || undefined,
    findings: findings.filter(({ severity }) => severity !== "error"),
  };
}

function lossScaleSentences({ report, assessment }: Assessed): string[] {
  const { lossScale } = report.advice;
  if (!assessment.hasGradients || assessment.isBrokenRun) return [];
  if (!lossScale) return windowSentences(report, assessment);
  return [`FP16 holds the gradients at a loss scale from 2^${lossScale.log2Min} to 2^${lossScale.log2Max}.`];
}

/** What training asks besides the outputs. */
export function trainingSentences(assessed: Assessed, trial: TrialAssessment): string[] {
  const hasHalf = trial.recipes.some(({ id }) => RECIPES[id].format === "fp16");
  const doubts = [...groupBy(trial.usable, (id) => trial.doubts.get(id))].flatMap(([doubt, ids]) =>
    doubt ? doubtSentence(doubt, listed(recipeLabels(ids)), assessed, trial) : [],
  );
  return [...doubts, ...(hasHalf ? lossScaleSentences(assessed) : [])];
}

/** What the figures rest on. */
export function groundsOf({ calls, maxOutputError, training }: TrialAssessment): string[] {
  const read = calls.filter(({ unread }) => !unread);
  if (read.length === 0) return [];
  const limit = maxOutputError === null ? "" : `, and its limit is ${errorText(maxOutputError, 6)}`;
  const isOwn = read.some(({ outputs }) => outputs.some(({ kind }) => kind === "measure"));
  const sentences = [`The error is ${isOwn ? "your measure, " : ""}against FP32 on these inputs${limit}.`];
  if (training) sentences.push("A loss outside the modules was not replayed.");
  if (read.some(({ recipes }) => recipes.some(({ id }) => id === "fp8")))
    sentences.push("FP8 was emulated: to run it takes a library, such as torchao, with a scale for each row.");
  const other = read.find(({ device }) => device !== "cuda");
  if (other)
    sentences.push(
      `The answer is for a CUDA GPU, worked out on ${other.device === "cpu" ? "a CPU" : nameText(other.device)}.`,
    );
  const narrow = read.find(({ weights }) => weights.dtype && isSixteenBit(weights.dtype));
  if (narrow)
    sentences.push(
      `The weights of ${nameText(narrow.module)} were already ${narrow.weights.dtype}, so what they lost on the way is not counted.`,
    );
  const floor = read.reduce((most, call) => Math.max(most, call.floor ?? 0), 0);
  if (floor > NOTABLE_ERROR / 10) sentences.push(`Two FP32 replays already differ by ${errorText(floor)}.`);
  return sentences;
}
