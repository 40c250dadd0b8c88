/** What a trial says to a person. The terminal, Markdown and the page lay it out. */

import { RECIPES, type RecipeId } from "../../../numerics/recipes.js";
import type { Assessed } from "../../../report/assemble.js";
import type { TriedModule } from "../../../report/trial/schema.js";
import { recipeIn, type TrialAssessment, usableRecipes } from "../../../report/trial/trial.js";
import { errorText, nameText } from "../../../report/trial/wording.js";
import { runsOf } from "../../../support/fold-names.js";
import { counted, listed } from "../../../support/text.js";
import { groundsOf, trainingSentences } from "./answer.js";
import { causesOf } from "./causes.js";
import { type Paste, pastesFor } from "./paste.js";
import { type RecipeTable, recipeTable } from "./table.js";

/** Beyond these, a module that holds in every recipe gets no table of its own. */
const MOST_TABLES = 4;

export interface ModuleView extends RecipeTable {
  module: TriedModule;
  /** Undefined where it is the only one. */
  name?: string;
  causes: string[];
}

export interface TrialView {
  modules: ModuleView[];
  /** About the modules without a table, and about training. */
  remarks: string[];
  pastes: Paste[];
  /** The fixes of the other recipes. */
  morePastes: Paste[];
  grounds: string[];
}

export function trialTitle({ modules }: TrialAssessment): string {
  const weighty = modules.filter(({ weights }) => weights > 0);
  return listed([...new Set((weighty.length > 0 ? weighty : modules).map(({ model }) => nameText(model)))], 3);
}

export function trialContents({ calls, training }: TrialAssessment, { report }: Assessed): string {
  const steps = [...new Set(calls.map(({ step }) => step))].sort((left, right) => left - right);
  const ranks = Math.max(...(report.runs ?? []).map((run) => run.ranks.length));
  const when =
    training || steps.length > 1 ? ` at ${steps.length > 1 ? "steps" : "step"} ${listed(runsOf(steps), 4)}` : "";
  const tried = `${counted(calls.length, "call")} tried${when}${ranks > 1 ? ` on ${ranks} ranks` : ""}`;
  return `${tried}, ${training ? "in training" : "forward only"}`;
}

function isHealthy({ recipes }: TriedModule): boolean {
  return recipes.every(({ verdict }) => verdict === "holds");
}

function modulesToShow(tried: TriedModule[], all: boolean): TriedModule[] {
  if (all || tried.length === 1) return tried;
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

/** The recommended recipe and, if that needs no fix, the best one that does: its user may have no other choice. */
function recipesToPaste({
  modules,
  recommended,
  training,
  doubts,
}: TrialAssessment): [first: RecipeId[], more: RecipeId[]] {
  const usable = usableRecipes(modules, training).filter((id) => !doubts.has(id));
  const fixed = usable.filter((id) => recipeIn(modules, id).some(({ fix }) => fix));
  const first = recommended ? [recommended] : [];
  const other = fixed.find((id) => !recommended || RECIPES[id].format !== RECIPES[recommended].format);
  if (other && !(recommended && fixed.includes(recommended))) first.push(other);
  return [first, fixed.filter((id) => !first.includes(id))];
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

export function trialViewOf(assessed: Assessed, trial: TrialAssessment, all: boolean): TrialView {
  const tried = trial.modules.filter(({ recipes, allZero }) => recipes.length > 0 && !allZero);
  const broken = trial.modules.filter((module) => module.allZero && !isHealthy(module));
  const shown = [...modulesToShow(tried, all), ...broken];
  const [pastes, morePastes] = recipesToPaste(trial).map((ids) =>
    ids.flatMap((id) => offered(pastesFor(id, trial, assessed.assessment), id, trial)),
  );
  return {
    modules: shown.map((module) => ({
      module,
      name: trial.modules.length > 1 ? nameText(module.name) : undefined,
      ...recipeTable(module),
      causes: causesOf(module, all),
    })),
    remarks: [
      ...restSentence(tried.filter((module) => !shown.includes(module))),
      ...trainingSentences(assessed, trial),
    ],
    pastes,
    morePastes,
    grounds: groundsOf(trial),
  };
}
