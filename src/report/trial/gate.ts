/** Judges a trial, whose gate holds the selected recipes as they are, without a fix. No other input loads this. */

import { type Cast, parseCast } from "../../numerics/casts.js";
import { RECIPES, type RecipeId } from "../../numerics/recipes.js";
import { overflows } from "../../numerics/rounder.js";
import { InputError } from "../../support/errors.js";
import { figure, listed, listedNames, printable } from "../../support/text.js";
import type { Assessment } from "../assessment.js";
import { skippedViolations, tensorViolations, unreadViolations } from "../gate/gate.js";
import {
  asksAnything,
  type Baseline,
  type Breach,
  type GateSettings,
  hasGate,
  outright,
  rulesFor,
} from "../gate/limits.js";
import { RECORD_LATER_STEPS } from "../gate/remedy.js";
import { worstShare } from "../optimizer-step.js";
import { isGradient } from "../roles.js";
import type { Gate, Report, Tensor, Violation } from "../schema.js";
import { isJudged } from "../selection.js";
import type { Warn } from "../wording.js";
import { FAULT_LIMITS, isOfTheOutput } from "./modules.js";
import type { Fault, Trial, TriedRecipe } from "./schema.js";
import { NOTABLE_ERROR, type TrialSettings } from "./settings.js";
import { assessTrial, fixesIn, recipeIn, type TrialAssessment, withSelectedRecipes } from "./trial.js";
import { errorText, keptText } from "./wording.js";

function isHalf({ id }: TriedRecipe): boolean {
  return RECIPES[id].format === "fp16";
}

function unreplayedViolation({ name, step, site, maxAbs }: Tensor, file: string, id: RecipeId): Violation {
  const message = `it reaches ${figure(maxAbs)} in a call that was not replayed`;
  return { file, name, cast: id, ...outright("overflow", message), step, site };
}

/** A call that could not be replayed is among the report's unread entries already. */
function* replayViolations(trial: TrialAssessment, settings: GateSettings): Generator<Violation> {
  const { file, modules, unseen, doubts } = trial;
  const { allowUnread, outputError } = settings;
  for (const { name, allZero } of allowUnread ? [] : unseen)
    if (allZero) yield { file, name, cast: null, ...outright("unread", "gave only zeros, which show nothing") };
  const gated = modules.filter(({ name }) => outputError !== undefined || rulesFor({ file, name }, settings).check);
  if (gated.length === 0) return;
  for (const { id, module: name, faults } of gated.flatMap(({ recipes }) => recipes))
    for (const { code, ...breach } of faults) yield { file, name, cast: id, limit: FAULT_LIMITS[code], ...breach };
  const [overflow] = trial.unreplayedOverflows;
  for (const { id, module } of trial.recipes) {
    if (doubts.get(id) === "step-unmeasured" && !allowUnread)
      yield { file, name: module, cast: id, ...outright("unread", "the optimizer's step was not measured") };
    if (overflow && RECIPES[id].format === "fp16") yield unreplayedViolation(overflow, file, id);
  }
}

/** An overflow need not end in NaN, as rsqrt(Inf) is 0. An error that is only avoidable has its sources named. */
function mayHaveOverflowed({ faults, blame }: TriedRecipe, { format }: Cast): boolean {
  const isBlamed = blame.some(({ error, values }) => error === null || (values?.amax ?? 0) > format.max);
  return isBlamed || faults.some((fault) => isOfTheOutput(fault) && fault.code !== "avoidable");
}

/** A forward result that is past the format's range, while no replay in that format shows it, was never narrowed. */
function isUpcast(tensor: Tensor, cast: Cast, { modules, unreplayedOverflows }: TrialAssessment): boolean {
  if (isGradient(tensor) || tensor.casts[cast.id].overflow === 0 || unreplayedOverflows.includes(tensor)) return false;
  const own = modules.flatMap(({ recipes }) => recipes).filter(({ id }) => RECIPES[id].format === cast.name);
  return own.length > 0 && !own.some((recipe) => mayHaveOverflowed(recipe, cast));
}

export function trialIn({ path, report }: Baseline): Trial {
  if (report.trial) return report.trial;
  throw new InputError(
    `the baseline ${printable(path)} is not of a trial, so it has no output errors to compare.\nSave one with "precision-scan trial -o baseline.json".`,
  );
}

function doubling(subject: string, found: number | null, before: number | null): Breach | undefined {
  if (found === null || before === null) return undefined;
  const allowed = Math.max(2 * before, NOTABLE_ERROR);
  if (found <= allowed) return undefined;
  const message = `${subject} more than doubled, from ${errorText(before)} in the baseline to ${errorText(found)}`;
  return { limit: "baseline", allowed, found, message };
}

function regression(now: TriedRecipe, before: TriedRecipe, { runs = [] }: Report): Breach | undefined {
  if (before.error === null) return undefined;
  const doubled = doubling("the output error", now.error, before.error);
  if (doubled) return doubled;
  const isNew = ({ code }: Fault): boolean => !before.faults.some((fault) => fault.code === code);
  // An error that creeps over a limit is no clear worsening. A NaN, or a loss-scale window that has closed, is.
  const sudden = now.faults.find((fault) => (fault.allowed === 0 || fault.found === null) && isNew(fault));
  if (sudden) return outright("baseline", `${sudden.message}, unlike in the baseline`);
  const shareOf = (code: Fault["code"]): number | null => now.faults.find((one) => one.code === code)?.found ?? null;
  const vanishedBefore = worstShare(runs, parseCast(RECIPES[now.id].format), "vanished", () => true);
  return (
    doubling("the share of updates lost", shareOf("lost-updates"), before.lostUpdates) ??
    doubling("the share of the step that has no second moment", shareOf("vanished-state"), vanishedBefore)
  );
}

function newOverflows({ file, recipes, unreplayedOverflows }: TrialAssessment, earlier: Report): Violation[] {
  const half = parseCast("fp16");
  const known = earlier.tensors.filter((tensor) => isJudged(tensor) && overflows(tensor.maxAbs, half));
  const overflow = unreplayedOverflows.find(({ name }) => !known.some((tensor) => tensor.name === name));
  if (!overflow || !earlier.trial?.recipes.some(isHalf)) return [];
  return recipes.filter(isHalf).map(({ id }) => ({ ...unreplayedViolation(overflow, file, id), limit: "baseline" }));
}

function* regressions(trial: TrialAssessment, settings: GateSettings, warn: Warn): Generator<Violation> {
  const { file, modules } = trial;
  const { baseline, failOnMissing } = settings;
  if (!baseline) return;
  const earlier = trialIn(baseline);
  const lacking: string[] = [];
  const all = modules.flatMap(({ recipes }) => recipes);
  for (const now of all) {
    const before = recipeIn(earlier.modules, now.id).find(({ module }) => module === now.module);
    const worse = before && regression(now, before, baseline.report);
    if (worse) yield { file, name: now.module, cast: now.id, ...worse };
    if (!before) lacking.push(`${printable(now.module)} in ${now.id}`);
  }
  if (all.length > 0 && lacking.length === all.length) {
    throw new InputError(
      `the baseline ${printable(baseline.path)} has no module and recipe in common with this trial: it has ${listedNames(earlier.modules)} in ${earlier.recipes.map(({ id }) => id)}.\nSave a new one.`,
    );
  }
  yield* newOverflows(trial, baseline.report);
  if (lacking.length > 0) {
    const message = `the baseline has no figures for ${listed(lacking)}, so nothing is compared there.`;
    warn("baseline-partial", message, baseline.path);
  }
  const missing = earlier.modules.filter(({ name }) => !modules.some((module) => module.name === name));
  if (failOnMissing) {
    const breach = outright("missing", "is in the baseline, and was not called", 1);
    yield* missing.map(({ name }) => ({ file, name, cast: null, ...breach }));
  } else if (missing.length > 0) {
    const message = `${listedNames(missing)} of the baseline was not called. --fail-on-missing makes that a failure.`;
    warn("baseline-missing", message, baseline.path);
  }
}

function remedyFor(violations: Violation[], { recipes, recommended, modules }: Trial): string | undefined {
  if (recipes.length === 0) return undefined;
  if (violations.every(({ limit }) => limit === "unread"))
    return "Everything that was replayed passes. To accept the rest unchecked, pass --allow-unread.";
  if (!violations.every(({ cast }) => recipes.some(({ id }) => id === cast))) return undefined;
  const passing = recipes.filter(({ id }) => !violations.some(({ cast }) => cast === id));
  if (passing.length > 0) return `-f ${passing.map(({ id }) => id)} would pass.`;
  const fix = recommended && fixesIn(recipeIn(modules, recommended)).at(0);
  return fix ? `${RECIPES[recommended].label} holds with ${keptText(fix)} in FP32.` : undefined;
}

/** The default rules ask whether an error is avoidable, which a trial under a limit of its own never sought to know. */
function refuseUnsought({ calls, limits, modules }: TrialAssessment): void {
  if (!limits.avoidable) return;
  const holding = modules.flatMap(({ recipes }) => recipes).filter(({ verdict }) => verdict === "holds");
  for (const { id, module } of holding) {
    const own = calls.filter((call) => call.module === module).flatMap(({ recipes }) => recipes);
    const outputs = own.flatMap((one) => (one.id === id && one.limitGiven ? one.outputs : []));
    if (!outputs.some(({ kind, error }) => kind !== "logits" && error > NOTABLE_ERROR)) continue;
    throw new InputError(
      `this trial ran with --max-output-error, so it does not show whether the error in ${id} is avoidable.\nGive a limit here too, or run trial again without one.`,
    );
  }
}

/** `--check` asks for the replays' verdicts. A limit on ranges still holds, but for what the code keeps wide. */
function gateOf(trial: TrialAssessment, ranges: Assessment, settings: GateSettings, warn: Warn): Gate | null {
  if (settings.outputError === undefined && !hasGate(settings)) return null;
  const allRules = [settings, ...settings.overrides].map(({ rules }) => rules);
  const checks = allRules.some(({ check }) => check);
  const gatesOutputs = settings.outputError !== undefined || settings.baseline || checks;
  if (checks) refuseUnsought(trial);
  const gatesRanges = allRules.some((rules) => asksAnything({ ...rules, check: false }));
  // A call that is tried from Python has no recorded step, and shares its config with inputs that have ranges.
  const needsRanges = !gatesOutputs || ranges.runs?.some(({ steps }) => steps.length > 0);
  if (gatesRanges && needsRanges && ranges.listed.length === 0) {
    throw new InputError(
      "a limit on ranges has nothing to judge: no recorded result is selected.\nSelect some, or gate the replays alone with --check.",
    );
  }
  const onRanges = { ...settings, rules: { ...settings.rules, check: false } };
  // Only FP16 is judged by the recorded gradients.
  const skipped = trial.recipes.some(isHalf) ? skippedViolations(ranges, settings) : [];
  const violations = [
    ...unreadViolations(ranges, settings),
    ...skipped,
    ...replayViolations(trial, settings),
    ...tensorViolations(ranges, onRanges, (tensor, cast) => isUpcast(tensor, cast, trial)),
    ...regressions(trial, settings, warn),
  ];
  const passed = violations.length === 0;
  if (passed && gatesOutputs && trial.recipes.length === 0) {
    throw new InputError(
      "the gate has nothing to judge: no call could be replayed.\nLeave out --allow-unread to see why, or gate the ranges alone with record.",
    );
  }
  const remedy =
    skipped.length > 0 ? RECORD_LATER_STEPS : !passed && !settings.baseline && remedyFor(violations, trial);
  return { passed, violations, ...(remedy && { remedy }) };
}

/** Adds the replays to what the ranges show. `trial` is as the report has it. */
export function judgeTrial(
  ranges: Assessment,
  { formats, maxOutputError }: TrialSettings,
  settings: GateSettings,
  warn: Warn,
): { assessment: Assessment; trial: Trial; gate: Gate | null } {
  const runs = withSelectedRecipes(ranges.runs ?? [], formats);
  const tried = assessTrial({ ...ranges, runs }, maxOutputError);
  if (ranges.casts.some(({ id, name }) => id !== name)) {
    const message =
      "--rounding, --ftz and --saturate apply only to the recorded ranges. A replay rounds as a GPU does.";
    warn("behaviour-not-replayed", message);
  }
  const { recommended, recipes, modules, training } = tried;
  return {
    assessment: { ...ranges, runs, trial: tried },
    trial: { recommended, recipes, modules, training, maxOutputError: tried.maxOutputError },
    gate: gateOf(tried, ranges, settings, warn),
  };
}
