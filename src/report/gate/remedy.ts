/** The change that would pass a failed gate, and the loss scale that a gate leaves to recommend. */
import { placeKey } from "../../inputs/matching.js";
import { type Cast, parseCast } from "../../numerics/casts.js";
import { widthOf } from "../advice/loss-scale.js";
import { estimatedStats } from "../estimates.js";
import { isGradient, takesLossScale } from "../roles.js";
import type { Tensor, Violation } from "../schema.js";
import { type Situation, scaleOf } from "../situation.js";
import { breaches, type GateSettings, rulesFor } from "./limits.js";

/** By estimate. */
function wouldPass(
  tensors: readonly Tensor[],
  cast: Cast,
  scaleFor: (tensor: Tensor) => number,
  situation: Situation,
  settings: GateSettings,
): boolean {
  return tensors.every((tensor) => {
    const scale = scaleFor(tensor);
    const stats = estimatedStats(tensor, cast, scale);
    const overflowOnly = situation.overflowOnly.has(tensor);
    const trial = { tensor, cast, scale, stats, overflowOnly, constant: situation.constants.get(tensor) };
    return breaches(trial, rulesFor(tensor, settings)).next().done;
  });
}

function scaledTensors({ tensors }: Situation): Tensor[] {
  return tensors.filter(({ role }) => takesLossScale(role));
}

/** The recommended scale or, where the gate's limits leave that no room, the middle of those that pass. */
export function passingLog2Scale(situation: Situation, settings: GateSettings): number | undefined {
  const { window, windowApplies, hasFp16 } = situation;
  if (!window || !windowApplies || !hasFp16 || widthOf(window) < 0) return undefined;
  const tensors = scaledTensors(situation);
  const passes = (k: number): boolean => wouldPass(tensors, window.cast, () => 2 ** k, situation, settings);
  const { log2Min, log2Max, log2Recommended } = window;
  // The errors are estimates, so a scale counts only if the one below it passes too.
  if (passes(log2Recommended) && passes(log2Recommended - 1)) return log2Recommended;
  const passing = Array.from({ length: log2Max - log2Min + 1 }, (_, index) => log2Min + index).filter(passes);
  return passing[passing.length >> 1];
}

function otherScale(violations: Violation[], situation: Situation, settings: GateSettings): string | undefined {
  const scaled = new Set(scaledTensors(situation).map(placeKey));
  const scaleCanMend = (violation: Violation): boolean =>
    violation.cast === situation.window?.cast.id && scaled.has(placeKey(violation));
  const k = violations.every(scaleCanMend) ? passingLog2Scale(situation, settings) : undefined;
  // Values that are too large for FP16 are hardly ever gradients.
  if (k === undefined || 2 ** k === situation.scale || (k < 0 && !situation.hasGradients)) return undefined;
  const gradients = new Set(situation.tensors.filter(isGradient).map(placeKey));
  const caveat = violations.every((violation) => gradients.has(placeKey(violation))) ? "" : "If these are gradients: ";
  return `${caveat}--scale ${k >= 0 && k < 53 ? 2 ** k : `2**${k}`} would pass: a loss scale of 2^${k}.`;
}

function otherCast(violations: Violation[], situation: Situation, settings: GateSettings): string | undefined {
  const { casts, tensors } = situation;
  if (violations.some(({ cast }) => cast === null)) return undefined;
  const passing = casts.filter(({ id }) => !violations.some(({ cast }) => cast === id));
  if (passing.length > 0) return `-f ${passing.map(({ id }) => id)} would pass.`;
  // A flag such as --rounding would apply to another format too.
  if (casts.some(({ id, name }) => id !== name)) return undefined;
  const untried = ["bf16", "tf32"].filter((id) => !casts.some((cast) => cast.id === id));
  const wider = untried.find((id) =>
    wouldPass(tensors, parseCast(id), (tensor) => scaleOf(tensor, situation), situation, settings),
  );
  return wider && `-f ${wider} would pass.`;
}

function withoutOptimizerState(violations: Violation[], { tensors }: Situation): string | undefined {
  const state = tensors.filter(({ role }) => role === "optimizer-state");
  const places = new Set(state.map(placeKey));
  if (state.length === tensors.length || !violations.every((violation) => places.has(placeKey(violation))))
    return undefined;
  const prefixes = [...new Set(violations.map(({ name }) => name.split(".")[0]))];
  const isStateOnly = (prefix: string): boolean =>
    /^\w+$/.test(prefix) &&
    violations.every(({ name }) => name !== prefix) &&
    tensors.every(({ name, role }) => role === "optimizer-state" || !name.startsWith(`${prefix}.`));
  const flags = prefixes.map((prefix) => `--exclude '${prefix}.*'`).join(" ");
  const how = prefixes.length <= 3 && prefixes.every(isStateOnly) ? flags : "leaving it out with --exclude";
  return `Only optimizer state fails. If that stays as stored, ${how} would pass.`;
}

function withoutConstants(violations: Violation[], { constants, tensors }: Situation): string | undefined {
  const places = new Set([...constants.keys()].map(placeKey));
  const isOfConstant = (violation: Violation): boolean => violation.cast !== null && places.has(placeKey(violation));
  if (constants.size === tensors.length || !violations.every(isOfConstant)) return undefined;
  return "Only constants fail. If your conversion clamps them or keeps them wide, leave them out with --exclude.";
}

export function remedyFor(violations: Violation[], situation: Situation, settings: GateSettings): string | undefined {
  if (violations.length === 0) return undefined;
  if (violations.every(({ limit }) => limit === "unread"))
    return "Everything that was read passes. To accept the rest unchecked, pass --allow-unread, or leave it out with --exclude.";
  // Another scale or cast could not be compared with the baseline.
  if (settings.baseline) return undefined;
  return (
    withoutOptimizerState(violations, situation) ??
    withoutConstants(violations, situation) ??
    otherScale(violations, situation, settings) ??
    otherCast(violations, situation, settings)
  );
}
