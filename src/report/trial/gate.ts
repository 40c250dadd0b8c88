/** Judges a trial, whose gate holds the selected recipes as they are, without a fix. No other input loads this. */

import type { Cast } from "../../numerics/casts.js";
import { RECIPES } from "../../numerics/recipes.js";
import { InputError } from "../../support/errors.js";
import { figure, listed, listedNames, printable } from "../../support/text.js";
import type { Assessment } from "../assessment.js";
import { tensorViolations, unreadViolations } from "../gate/gate.js";
import { type Baseline, type Breach, type GateSettings, hasGate, outright, rulesFor } from "../gate/limits.js";
import { isGradient } from "../roles.js";
import type { Gate, Tensor, Violation } from "../schema.js";
import type { Warn } from "../wording.js";
import { FAULT_LIMITS } from "./modules.js";
import type { Fault, Trial, TriedRecipe } from "./schema.js";
import { NOTABLE_ERROR, type TrialSettings } from "./settings.js";
import { assessTrial, fixesIn, recipeIn, type TrialAssessment, withSelectedRecipes } from "./trial.js";
import { errorText, keptText } from "./wording.js";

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
    if (!overflow || RECIPES[id].format !== "fp16") continue;
    const { name, step, site, maxAbs } = overflow;
    const message = `it reaches ${figure(maxAbs)} in a call that was not replayed`;
    yield { file, name, cast: id, ...outright("overflow", message), step, site };
  }
}

/** A forward result that is past the format's range, while every replay in that format stayed finite, was never narrowed. */
function isUpcast(tensor: Tensor, cast: Cast, { recipes }: Trial): boolean {
  if (isGradient(tensor) || tensor.casts[cast.id].overflow === 0) return false;
  const own = recipes.filter(({ id }) => RECIPES[id].format === cast.name);
  const faults = own.flatMap((recipe) => recipe.faults);
  return own.length > 0 && !faults.some(({ code }) => code === "non-finite" || code === "clamped-overflow");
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

function regression(now: TriedRecipe, before: TriedRecipe): Breach | undefined {
  if (before.error === null) return undefined;
  const doubled = doubling("the output error", now.error, before.error);
  if (doubled) return doubled;
  const isNew = ({ code }: Fault): boolean => !before.faults.some((fault) => fault.code === code);
  // An error that creeps over a limit is no clear worsening. A NaN, or a loss-scale window that has closed, is.
  const sudden = now.faults.find((fault) => (fault.allowed === 0 || fault.found === null) && isNew(fault));
  if (sudden) return outright("baseline", `${sudden.message}, unlike in the baseline`);
  const losesUpdates = now.faults.some(({ code }) => code === "lost-updates");
  return losesUpdates ? doubling("the share of updates lost", now.lostUpdates, before.lostUpdates) : undefined;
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
    const worse = before && regression(now, before);
    if (worse) yield { file, name: now.module, cast: now.id, ...worse };
    if (!before) lacking.push(`${printable(now.module)} in ${now.id}`);
  }
  if (all.length > 0 && lacking.length === all.length) {
    throw new InputError(
      `the baseline ${printable(baseline.path)} has no module and recipe in common with this trial: it has ${listedNames(earlier.modules)} in ${earlier.recipes.map(({ id }) => id)}.\nSave a new one.`,
    );
  }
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
  if (violations.every(({ limit }) => limit === "unread"))
    return "Everything that was replayed passes. To accept the rest unchecked, pass --allow-unread.";
  if (!violations.every(({ cast }) => recipes.some(({ id }) => id === cast))) return undefined;
  const passing = recipes.filter(({ id }) => !violations.some(({ cast }) => cast === id));
  if (passing.length > 0) return `-f ${passing.map(({ id }) => id)} would pass.`;
  const fix = recommended && fixesIn(recipeIn(modules, recommended)).at(0);
  return fix ? `${RECIPES[recommended].label} holds with ${keptText(fix)} in FP32.` : undefined;
}

/** `--check` asks for the replays' verdicts. A limit on ranges still holds, but for what the code keeps wide. */
function gateOf(trial: TrialAssessment, ranges: Assessment, settings: GateSettings, warn: Warn): Gate | null {
  if (settings.outputError === undefined && !hasGate(settings)) return null;
  const onRanges = { ...settings, rules: { ...settings.rules, check: false } };
  const violations = [
    ...unreadViolations(ranges, settings),
    ...replayViolations(trial, settings),
    ...tensorViolations(ranges, onRanges, (tensor, cast) => isUpcast(tensor, cast, trial)),
    ...regressions(trial, settings, warn),
  ];
  const passed = violations.length === 0;
  const remedy = !passed && !settings.baseline && remedyFor(violations, trial);
  return { passed, violations, ...(remedy && { remedy }) };
}

/** Adds the replays to what the ranges show. `trial` is as the report has it. */
export function judgeTrial(
  ranges: Assessment,
  { formats, maxOutputError }: TrialSettings,
  settings: GateSettings,
  warn: Warn,
): { assessment: Assessment; trial: Trial; gate: Gate | null } {
  const runs = formats ? withSelectedRecipes(ranges.runs ?? [], formats) : ranges.runs;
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
