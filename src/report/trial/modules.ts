/** From the replays of a module's calls to its verdict in each recipe. */

import type { RecipeId } from "../../numerics/recipes.js";
import type { Replayed, TriedCall } from "../../read/recording/replay.js";
import { greatest } from "../../support/collections.js";
import type { Violation } from "../schema.js";
import type { OutputLimits } from "./limits.js";
import { isDiscrete, type Judged, judgeMeasured, judgeReplay } from "./outputs.js";
import type { Fault, Fix, TriedRecipe } from "./schema.js";
import type { Training } from "./training.js";

type Attempt = Replayed & Judged & { step: number };

const BREAKING: Fault["code"][] = ["non-finite", "raised", "non-finite-weights"];
/** The limit of the gate that each fault breaks. */
export const FAULT_LIMITS: Record<Fault["code"], Violation["limit"]> = {
  "non-finite": "outputError",
  raised: "outputError",
  "over-limit": "outputError",
  avoidable: "outputError",
  "clamped-overflow": "outputError",
  integers: "outputError",
  "loss-scale": "lossScale",
  "lost-updates": "lostUpdates",
  "vanished-state": "optimizerState",
  "non-finite-weights": "optimizerState",
};

/** Only these can be mended by keeping something in FP32. */
export function isOfTheOutput({ code }: Fault): boolean {
  return FAULT_LIMITS[code] === "outputError";
}

export function holdsWithFix({ faults, fix }: TriedRecipe): boolean {
  return faults.every((fault) => fix !== null && isOfTheOutput(fault));
}

/** An avoidable error of 2% is a fault, where 3% on another call may be none. */
function worstOf(attempts: Attempt[]): Attempt | undefined {
  const faulty = attempts.filter(({ fault }) => fault);
  return greatest(faulty.length > 0 ? faulty : attempts, ({ error }) => error);
}

function largest(figures: (number | null)[]): number | null {
  return greatest(figures, (figure) => figure ?? -Infinity) ?? null;
}

/** A model's fix grows from call to call, so the last holds them all. It counts only if it mended every faulty call. */
function fixOf(own: Attempt[], modelCalls: readonly TriedCall[], limits: OutputLimits): Fix | null {
  const last = modelCalls.flatMap(({ recipes }) => recipes).findLast(({ id, fix }) => id === own[0].id && fix)?.fix;
  if (!last || !own.some(({ fault }) => fault) || own.some(({ fault, fix }) => fault && !fix)) return null;
  const replays = own.flatMap(({ fix }) => (fix ? { ...judgeMeasured(fix, limits), share: fix.weightShare } : []));
  if (replays.some(({ fault }) => fault)) return null;
  const { modules, inputs, lines, code } = last;
  const { error } = greatest(replays, (replay) => replay.error);
  return { modules, inputs, lines, error, code, weightShare: greatest(replays, ({ share }) => share).share };
}

function verdictOf(faults: Fault[]): TriedRecipe["verdict"] {
  if (faults.some(({ code }) => BREAKING.includes(code))) return "breaks";
  return faults.length > 0 ? "degraded" : "holds";
}

export interface ModuleCalls {
  name: string;
  calls: readonly TriedCall[];
  /** Those of every part of its model, its own among them. */
  modelCalls: readonly TriedCall[];
}

/** Undefined if none of its calls was replayed in the recipe. */
export function judgeRecipe(
  id: RecipeId,
  { name, calls, modelCalls }: ModuleCalls,
  limits: OutputLimits,
  training: Training | undefined,
): TriedRecipe | undefined {
  const attempts = calls.flatMap(({ step, recipes }): Attempt[] =>
    recipes.filter((one) => one.id === id).map((replayed) => ({ ...replayed, ...judgeReplay(replayed, limits), step })),
  );
  const worst = worstOf(attempts);
  if (!worst) return undefined;
  const blamed = worstOf(attempts.filter(({ blame }) => blame))?.blame;
  const faults = [...(training?.faults ?? [])];
  if (worst.fault) {
    const site = worst.fault.site ?? blamed?.at(0)?.site;
    faults.unshift({ ...worst.fault, step: worst.step, ...(site && { site }) });
  }
  const verdict = verdictOf(faults);
  return {
    id,
    verdict,
    error: verdict === "breaks" ? null : largest(attempts.map(({ error }) => error)),
    gradientError: largest(attempts.map(({ gradientError }) => gradientError)),
    lostUpdates: training?.lostUpdates ?? null,
    blame: blamed ?? [],
    fix: fixOf(attempts, modelCalls, limits),
    module: name,
    faults,
    spread: blamed?.length === 0,
    integersDiffer: largest(attempts.flatMap(({ outputs }) => outputs.filter(isDiscrete).map(({ error }) => error))),
    along: worst.along,
    // The first call also pays for warming up.
    cost: attempts[attempts.length - 1].cost,
  };
}
