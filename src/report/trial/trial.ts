/** What a trial's replays come to: each module's verdicts, the worst of them, and the recipe to use. */

import { inEvaluation, isInLayer, isWideUnderAutocast } from "../../model/roles.js";
import { RECIPE_IDS, RECIPES, type Recipe, type RecipeId } from "../../numerics/recipes.js";
import type { TriedCall } from "../../read/recording/replay.js";
import { greatest, groupBy } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { printable } from "../../support/text.js";
import type { Scaled } from "../loss-scale.js";
import type { Run } from "../recording/schema.js";
import type { Tensor } from "../schema.js";
import { holdsWithFix, judgeRecipe } from "./modules.js";
import type { Fix, Trial, TriedModule, TriedRecipe } from "./schema.js";
import { callsOf, type OutputLimits, outputLimits, recipesFor } from "./settings.js";
import { type Doubt, doubtOf, judgeTraining } from "./training.js";

export interface TrialAssessment extends Readonly<Trial> {
  /** The first rank's, which stands for the whole run. */
  readonly file: string;
  readonly calls: readonly TriedCall[];
  /** Modules that matter, and of which no replay showed anything. Nothing is recommended while there are any. */
  readonly unseen: readonly TriedModule[];
  readonly limits: OutputLimits;
  /** The recipes that hold in all the modules, with their fixes. The best is first, doubts aside. */
  readonly usable: readonly RecipeId[];
  readonly doubts: ReadonlyMap<RecipeId, Doubt>;
  readonly unreplayedOverflows: readonly Tensor[];
}

/** The cheapest first. */
const STYLES: Recipe["style"][] = ["fp8", "whole", "autocast", "tf32"];
const VERDICTS: TriedRecipe["verdict"][] = ["holds", "degraded", "breaks"];
/** Two runs of one call differ by less, also where one is in 16 bits. */
const SAME_VALUE = 1.25;
/** Code that holds one batch's values past FP16's range is trusted for others up to this many times as large. */
const UPCAST_GROWTH = 4;

function byHarm(left: TriedRecipe, right: TriedRecipe): number {
  return VERDICTS.indexOf(right.verdict) - VERDICTS.indexOf(left.verdict) || (right.error ?? 0) - (left.error ?? 0);
}

export function fixesIn(recipes: readonly TriedRecipe[]): Fix[] {
  return recipes.flatMap(({ fix }) => fix ?? []);
}

export function recipeIn(modules: readonly TriedModule[], id: RecipeId): TriedRecipe[] {
  return modules.flatMap(({ recipes }) => recipes.filter((recipe) => recipe.id === id));
}

function usableAmong(recipes: TriedRecipe[], training: boolean): RecipeId[] {
  const candidates = RECIPE_IDS.flatMap((id) => {
    const own = recipes.filter((recipe) => recipe.id === id);
    if (own.length === 0 || !own.every(holdsWithFix)) return [];
    return {
      id,
      cost: STYLES.indexOf(RECIPES[id].style),
      needsScaler: Number(training && RECIPES[id].format === "fp16"),
      needsFix: Number(own.some(({ fix }) => fix)),
      error: Math.max(...own.map(({ fix, error }) => fix?.error ?? error ?? 0)),
    };
  });
  candidates.sort(
    (left, right) =>
      left.cost - right.cost ||
      left.needsScaler - right.needsScaler ||
      left.needsFix - right.needsFix ||
      left.error - right.error,
  );
  return candidates.map(({ id }) => id);
}

/** The loss scale and the optimizer's step are the run's. They count against the modules whose weights it trains. */
function trainedModules(calls: readonly TriedCall[], { runs = [] }: Scaled): Set<string> {
  const trained = calls.filter(({ training, weights }) => training && weights.count > 0);
  const trains = calls.some(({ training }) => training) || runs.some(({ updates }) => updates.length > 0);
  return new Set((trained.length === 0 && trains ? calls : trained).map(({ module }) => module));
}

function refuseOtherInputs({ runs = [], listed }: Scaled): void {
  const files = new Set(runs.flatMap(({ ranks, replays }) => (replays ? ranks.map(({ file }) => file) : [])));
  const other = listed.find(({ file }) => !files.has(file));
  if (!other) return;
  throw new InputError(
    `a trial is judged by its replays, and ${printable(other.file)} has none.\nScan the trial by itself.`,
  );
}

/** Results that overflow where no replay went. The replays met smaller values, so they do not speak for them. */
function unreplayedOverflows({ tensors, casts }: Scaled, calls: readonly TriedCall[]): Tensor[] {
  const half = casts.find(({ name }) => name === "fp16");
  if (!half) return [];
  const overflowsIn = (tensor: Tensor): boolean => tensor.casts[half.id].overflow > 0;
  const isEvaluated = ({ name }: Tensor): boolean => name.startsWith(inEvaluation(""));
  const inSteps = tensors.filter((tensor) => tensor.role === "activations" && !isEvaluated(tensor));
  const inRange = new Set(inSteps.map(({ name }) => inEvaluation(name)));
  for (const { name } of inSteps.filter(overflowsIn)) inRange.delete(inEvaluation(name));
  // What only an evaluation computes is a metric. With the steps left out, that cannot be told.
  const isNewInEvaluation = ({ name }: Tensor): boolean => inRange.has(name) || inSteps.length === 0;

  // A step's result that is above all that the replays met is from another of its calls: a second micro-batch, say.
  const largest = calls.reduce((most, call) => Math.max(most, call.largest ?? Infinity), 0);
  const isAbove = ({ name, role, maxAbs }: Tensor): boolean => {
    const margin = largest > half.format.max || isWideUnderAutocast(name) ? UPCAST_GROWTH : SAME_VALUE;
    return role === "activations" && isInLayer(name) && maxAbs > largest * margin;
  };
  return tensors.filter((tensor) => overflowsIn(tensor) && (isEvaluated(tensor) ? isNewInEvaluation : isAbove)(tensor));
}

export function isTelling({ recipes, allZero }: TriedModule): boolean {
  return recipes.length > 0 && !allZero;
}

function replayedIn(runs: Run[]): RecipeId[] {
  const calls = callsOf(runs);
  return RECIPE_IDS.filter((id) => calls.some(({ recipes }) => recipes.some((recipe) => recipe.id === id)));
}

/** The runs, with the replays of the selected recipes alone. Each must have them all, since none speaks for another. */
export function withSelectedRecipes(runs: Run[], formats: readonly string[] = replayedIn(runs)): Run[] {
  const selected = new Set(formats.flatMap(recipesFor));
  for (const run of runs) {
    const replayed = replayedIn([run]);
    const lacking = [...selected].filter((id) => !replayed.includes(id));
    if (replayed.length === 0 || lacking.length === 0) continue;
    throw new InputError(
      `${printable(run.ranks[0].file)} has replays in ${replayed.join(", ")}, and none in ${lacking.join(", ")}.\n` +
        `Select only what was replayed with -f, or run trial again with -f ${[...selected]}.`,
    );
  }
  return runs.map((run) => {
    const replays = run.replays?.map((call) => ({
      ...call,
      recipes: call.recipes.filter(({ id }) => selected.has(id)),
    }));
    return replays ? { ...run, replays } : run;
  });
}

export function assessTrial(scaled: Scaled, maxOutputError: number | undefined): TrialAssessment {
  const calls = callsOf(scaled.runs);
  refuseOtherInputs(scaled);
  const limits = outputLimits(maxOutputError);
  const trained = trainedModules(calls, scaled);
  const training = trained.size > 0;
  const overflows = unreplayedOverflows(scaled, calls);
  const doubts = new Map<RecipeId, Doubt>();
  for (const id of RECIPE_IDS) {
    const doubt = doubtOf(id, scaled, training, overflows.length > 0);
    if (doubt) doubts.set(id, doubt);
  }
  // Nothing was seen to go wrong in later steps, so that doubt only puts a recipe last.
  const bestOf = (usable: RecipeId[]): RecipeId | null =>
    usable.find((id) => !doubts.has(id)) ?? usable.find((id) => doubts.get(id) === "first-steps") ?? null;

  const asked = new Map(training ? RECIPE_IDS.map((id) => [id, judgeTraining(id, scaled)]) : []);
  const byModel = groupBy(calls, ({ model }) => model);
  const modules = [...groupBy(calls, ({ module }) => module)].map(([name, own]): TriedModule => {
    const [{ model }] = own;
    const read = own.filter(({ unread }) => !unread);
    const ofModel = byModel.get(model) ?? [];
    const recipes = RECIPE_IDS.flatMap(
      (id) => judgeRecipe(id, read, ofModel, limits, trained.has(name) ? asked.get(id) : undefined) ?? [],
    );
    const allZero = read.length > 0 && read.every(({ outputs }) => outputs.every((output) => output.allZero));
    return {
      name,
      calls: own.length,
      recipes,
      recommended: allZero ? null : bestOf(usableAmong(recipes, training)),
      model,
      weights: greatest(own, ({ weights }) => weights.count).weights.count,
      unread: own.length - read.length,
      allZero,
      fp32: read.at(-1)?.fp32 ?? null,
    };
  });
  // A module without weights, such as a loss, does not keep the model from having an answer.
  const anyTells = modules.some(isTelling);
  const unseen = modules.filter((module) => !isTelling(module) && (module.weights > 0 || !anyTells));
  const all = modules.flatMap(({ recipes }) => recipes);
  const usable = usableAmong(all, training);
  return {
    recommended: unseen.length > 0 ? null : bestOf(usable),
    recipes: RECIPE_IDS.flatMap((id) => recipeIn(modules, id).sort(byHarm).slice(0, 1)),
    modules,
    training,
    maxOutputError: maxOutputError ?? null,
    file: scaled.runs?.at(0)?.ranks.at(0)?.file ?? "",
    calls,
    unseen,
    limits,
    usable,
    doubts,
    unreplayedOverflows: overflows,
  };
}
