/** What the report of a trial says to a person. */

import type { Assessed } from "../../../report/assemble.js";
import type { TriedModule } from "../../../report/trial/schema.js";
import { isTelling, type TrialAssessment } from "../../../report/trial/trial.js";
import { errorText, nameText, recipeLabels } from "../../../report/trial/wording.js";
import { sumOf } from "../../../support/collections.js";
import { runsOf } from "../../../support/fold-names.js";
import { counted, grouped, listed } from "../../../support/text.js";
import type { View } from "../../view.js";
import { reportGate } from "../wording/gate-text.js";
import { skippedTexts } from "../wording/summary.js";
import { groundsOf, trainingSentences, trialAnswer } from "./answer.js";
import { causesOf } from "./causes.js";
import { pastesOf } from "./paste.js";
import { recipeTable } from "./table.js";

/** Beyond these, a module that holds in every recipe gets no table of its own. */
const MOST_TABLES = 4;

function titleOf({ modules }: TrialAssessment): string {
  const weighty = modules.filter(({ weights }) => weights > 0);
  return listed([...new Set((weighty.length > 0 ? weighty : modules).map(({ model }) => nameText(model)))], 3);
}

function factsOf({ calls, training }: TrialAssessment, { report }: Assessed): string {
  const steps = [...new Set(calls.map(({ step }) => step))].sort((left, right) => left - right);
  const ranks = Math.max(...(report.runs ?? []).map((run) => run.ranks.length));
  const when =
    training || steps.length > 1 ? ` at ${steps.length > 1 ? "steps" : "step"} ${listed(runsOf(steps), 4)}` : "";
  const tried = `${counted(calls.length, "call")} tried${when}${ranks > 1 ? ` on ${ranks} ranks` : ""}`;
  return `${tried}, ${training ? "in training" : "forward only"}`;
}

function coverageOf({ modules, recipes }: TrialAssessment): string {
  const tried = modules.filter((module) => module.recipes.length > 0);
  if (tried.length === 0) return "It covered no call.";
  const calls = sumOf(tried, (module) => module.calls - module.unread);
  const unread = sumOf(modules, (module) => module.unread);
  const names = listed(tried.map(({ name }) => nameText(name)));
  const labels = listed(recipeLabels(recipes.map(({ id }) => id)), 6);
  const gap = unread > 0 ? `, and not the ${grouped(unread)} unread` : "";
  return `It covered ${counted(calls, "call")} of ${names} in ${labels}${gap}.`;
}

function isHealthy({ recipes }: TriedModule): boolean {
  return recipes.every(({ verdict }) => verdict === "holds");
}

function mostTelling(tried: TriedModule[]): TriedModule[] {
  const faulty = tried.filter((module) => !isHealthy(module));
  const healthy = tried.filter((module) => isHealthy(module) && module.weights > 0);
  const largest = healthy.sort((left, right) => right.weights - left.weights);
  const shown = new Set([...faulty, ...largest.slice(0, Math.max(MOST_TABLES - faulty.length, 0))]);
  return shown.size > 0 ? tried.filter((module) => shown.has(module)) : tried.slice(0, MOST_TABLES);
}

function restSentence(rest: TriedModule[]): string[] {
  if (rest.length === 0) return [];
  const most = Math.max(...rest.flatMap(({ recipes }) => recipes.map(({ error }) => error ?? 0)));
  const names = listed(rest.map(({ name }) => nameText(name)));
  return [
    `${names} ${rest.length === 1 ? "holds" : "hold"} in every recipe, with an error of at most ${errorText(most)}.`,
  ];
}

/** `modules` are those that the listings are of. */
export function trialView(assessed: Assessed, trial: TrialAssessment, most: number): View & { modules: TriedModule[] } {
  const all = most === Infinity;
  const tried = trial.modules.filter(isTelling);
  const broken = trial.modules.filter((module) => module.allZero && !isHealthy(module));
  const modules = [...(all ? tried : mostTelling(tried)), ...broken];
  return {
    title: titleOf(trial),
    facts: factsOf(trial, assessed),
    ...trialAnswer(assessed, trial),
    gate: reportGate(assessed, most, () => coverageOf(trial)),
    modules,
    listings: modules.map((module) => ({
      title: trial.modules.length > 1 ? nameText(module.name) : undefined,
      ...recipeTable(module, trial),
      remarks: causesOf(module, all),
    })),
    remarks: [
      ...restSentence(tried.filter((module) => !modules.includes(module))),
      ...trainingSentences(assessed, trial),
    ],
    ...pastesOf(trial, assessed.assessment),
    notes: [groundsOf(trial).join(" "), ...(all ? skippedTexts(assessed.report.skipped) : [])],
  };
}
