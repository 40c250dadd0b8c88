/** Which cast to use: for all the tensors together, and for each by itself. */
import { fits } from "../../measure/figures.js";
import type { Cast } from "../../numerics/casts.js";
import { isGradient } from "../roles.js";
import type { Advice, Tensor } from "../schema.js";
import type { Situation } from "../situation.js";
import { estimatedError } from "./loss-scale.js";

/** How a cast does on some tensors. */
export interface Standing {
  cast: Cast;
  log2LossScale: number;
  /** Whether the gradients' errors are estimates for the recommended loss scale. */
  lossScaled: boolean;
  /** Infinity for an overflow. */
  worstError: number;
  worst?: Tensor;
  qualifies: boolean;
}

function standingOf(cast: Cast, tensors: readonly Tensor[], situation: Situation): Standing {
  const { usableWindow, negligible, budget, scale } = situation;
  const window = usableWindow?.cast === cast && tensors.some(isGradient) ? usableWindow : undefined;
  const log2LossScale = window?.log2Recommended ?? Math.log2(scale);
  const standing: Standing = { cast, log2LossScale, lossScaled: window !== undefined, worstError: 0, qualifies: true };
  for (const tensor of tensors) {
    const { verdict, error } = tensor.casts[cast.id];
    if (negligible.has(tensor) && (window || error)) continue;
    // Scaling up by a power of two keeps an exact value exact.
    const staysExact = verdict === "exact" && Number.isInteger(Math.log2(scale)) && log2LossScale >= Math.log2(scale);
    const estimated = window && isGradient(tensor) && !staysExact;
    const l2 = estimated ? estimatedError(tensor, cast, log2LossScale) : (error?.l2 ?? Infinity);
    standing.qualifies &&= (estimated || fits(verdict)) && l2 <= budget;
    if (l2 > standing.worstError) {
      standing.worstError = l2;
      standing.worst = tensor;
    }
  }
  return standing;
}

/** Optimizer state takes no part: it is kept as stored. */
export function standings(situation: Situation): Standing[] {
  const deciding = situation.tensors.filter(({ role }) => role !== "optimizer-state");
  return situation.casts.map((cast) => standingOf(cast, deciding.length > 0 ? deciding : situation.tensors, situation));
}

/** The qualifying casts, best first: by fewest bits, then lowest error, then the order of `-f`. */
export function ranked(candidates: Standing[]): Standing[] {
  return candidates
    .filter(({ qualifies }) => qualifies)
    .sort((left, right) => left.cast.bitsPerValue - right.cast.bitsPerValue || left.worstError - right.worstError);
}

export function onlyOptimizerState({ roles }: Situation): boolean {
  return roles.size === 1 && roles.has("optimizer-state");
}

export function recommend(situation: Situation): Advice["recommended"] {
  if (onlyOptimizerState(situation) || situation.tensors.some(({ nan }) => nan > 0)) return null;
  const [best] = ranked(standings(situation));
  return best ? { cast: best.cast.id, log2LossScale: best.log2LossScale } : null;
}

export function planFor(tensor: Tensor, casts: Cast[], situation: Situation): Advice["plan"][number] {
  const { file, name, role, nan } = tensor;
  const choices = role === "optimizer-state" || nan > 0 ? [] : casts;
  const [best] = ranked(choices.map((cast) => standingOf(cast, [tensor], situation)));
  return { file, name, cast: best?.cast.id ?? null, log2LossScale: best?.log2LossScale ?? 0 };
}
