/** A trial's part of the gate: the selected recipes as they are, without a fix. */

import { RECIPES } from "../../numerics/recipes.js";
import { InputError, type Warning } from "../../support/errors.js";
import { figure, listed, listedNames, printable } from "../../support/text.js";
import { type Baseline, type GateSettings, rulesFor } from "../gate/limits.js";
import type { Gate, Violation } from "../schema.js";
import { NOTABLE_ERROR } from "./limits.js";
import { FAULT_LIMITS } from "./modules.js";
import type { Fault, Trial, TriedRecipe } from "./schema.js";
import { recipeIn, type TrialAssessment } from "./trial.js";
import { errorText, keptText } from "./wording.js";

type Breach = Omit<Violation, "file" | "name" | "cast">;

function unreadBreach(message: string): Breach {
  return { limit: "unread", allowed: 0, found: null, message };
}

/** A call that could not be replayed is among the report's unread entries already. */
export function trialViolations(trial: TrialAssessment, settings: GateSettings): Violation[] {
  const { file, modules, unseen, doubts, unreplayedOverflows } = trial;
  const violations: Violation[] = [];
  for (const { name, allZero } of unseen) {
    if (allZero && !settings.allowUnread)
      violations.push({ file, name, cast: null, ...unreadBreach("gave only zeros, which show nothing") });
  }
  const gated = modules.filter(
    ({ name }) => settings.outputError !== undefined || rulesFor({ file, name }, settings).check,
  );
  if (gated.length === 0) return violations;
  for (const { name, recipes } of gated) {
    for (const { id, faults } of recipes)
      for (const { code, ...breach } of faults)
        violations.push({ file, name, cast: id, limit: FAULT_LIMITS[code], ...breach });
  }
  for (const { id, module: name } of trial.recipes) {
    if (doubts.get(id) === "step-unmeasured" && !settings.allowUnread)
      violations.push({ file, name, cast: id, ...unreadBreach("the optimizer's step was not measured") });
    for (const { name, step, site, maxAbs } of RECIPES[id].format === "fp16" ? unreplayedOverflows.slice(0, 1) : []) {
      const message = `it reaches ${figure(maxAbs)} in a call that was not replayed`;
      violations.push({ file, name, cast: id, limit: "overflow", allowed: 0, found: null, message, step, site });
    }
  }
  return violations;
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
  if (sudden)
    return { limit: "baseline", allowed: 0, found: null, message: `${sudden.message}, unlike in the baseline` };
  const losesUpdates = now.faults.some(({ code }) => code === "lost-updates");
  return losesUpdates ? doubling("the share of updates lost", now.lostUpdates, before.lostUpdates) : undefined;
}

export function compareTrials(
  baseline: Baseline,
  trial: TrialAssessment,
  { failOnMissing }: GateSettings,
): Pick<Gate, "violations"> & { warnings: Warning[] } {
  const { file } = trial;
  const earlier = trialIn(baseline);
  const violations: Violation[] = [];
  const lacking: string[] = [];
  const all = trial.modules.flatMap(({ recipes }) => recipes);
  for (const now of all) {
    const before = recipeIn(earlier.modules, now.id).find(({ module }) => module === now.module);
    const worse = before && regression(now, before);
    if (worse) violations.push({ file, name: now.module, cast: now.id, ...worse });
    if (!before) lacking.push(`${printable(now.module)} in ${now.id}`);
  }
  if (all.length > 0 && lacking.length === all.length) {
    throw new InputError(
      `the baseline ${printable(baseline.path)} has no module and recipe in common with this trial: it has ${listedNames(earlier.modules)} in ${earlier.recipes.map(({ id }) => id)}.\nSave a new one.`,
    );
  }
  const warnings: Warning[] = [];
  const warn = (code: string, message: string): unknown => warnings.push({ file: baseline.path, code, message });
  if (lacking.length > 0)
    warn("baseline-partial", `the baseline has no figures for ${listed(lacking)}, so nothing is compared there.`);
  const missing = earlier.modules.filter(({ name }) => !trial.modules.some((module) => module.name === name));
  if (failOnMissing) {
    const breach = {
      limit: "missing",
      allowed: 0,
      found: 1,
      message: "is in the baseline, and was not called",
    } as const;
    violations.push(...missing.map(({ name }) => ({ file, name, cast: null, ...breach })));
  } else if (missing.length > 0)
    warn(
      "baseline-missing",
      `${listedNames(missing)} of the baseline was not called. --fail-on-missing makes that a failure.`,
    );
  return { violations, warnings };
}

export function trialRemedy(violations: Violation[], trial: TrialAssessment): string | undefined {
  if (violations.length === 0) return undefined;
  if (violations.every(({ limit }) => limit === "unread"))
    return "Everything that was replayed passes. To accept the rest unchecked, pass --allow-unread.";
  if (!violations.every(({ cast }) => trial.recipes.some(({ id }) => id === cast))) return undefined;
  const passing = trial.recipes.filter(({ id }) => !violations.some(({ cast }) => cast === id));
  if (passing.length > 0) return `-f ${passing.map(({ id }) => id)} would pass.`;
  const { recommended, modules } = trial;
  const fix = recommended && recipeIn(modules, recommended).find((recipe) => recipe.fix)?.fix;
  return fix ? `${RECIPES[recommended].label} holds with ${keptText(fix)} in FP32.` : undefined;
}
