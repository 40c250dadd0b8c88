/** The change that would pass a failed gate. */

import { placeKey } from "../../inputs/matching.js";
import { type Cast, parseCast } from "../../numerics/casts.js";
import { type Assessment, passingLog2Scale } from "../assessment.js";
import { isIncomplete, whollySkippedRuns } from "../coverage.js";
import { updateFaultsOf } from "../optimizer-step.js";
import { thinnedRuns } from "../recording/census.js";
import { isGradient, takesLossScale } from "../roles.js";
import type { Tensor, Violation } from "../schema.js";
import { type GateSettings, wouldPass } from "./limits.js";

export const RECORD_LATER_STEPS =
  "Record later steps with --steps, by when the scaler has found its scale. To accept unchecked gradients, pass --allow-unread.";

function areAllOf(tensors: Iterable<Tensor>, violations: Violation[]): boolean {
  const places = new Set(Array.from(tensors, placeKey));
  return violations.every((violation) => places.has(placeKey(violation)));
}

function otherScale(violations: Violation[], assessment: Assessment, settings: GateSettings): string | undefined {
  const { window, tensors, scale, hasGradients } = assessment;
  if (!window || violations.some(({ cast }) => cast !== window.cast.id)) return undefined;
  // The steps that a long run retains are the worst at the scale that was used, and maybe not at another.
  if (thinnedRuns(assessment).length > 0 || tensors.some(({ scaleUnknown }) => scaleUnknown)) return undefined;
  const k = areAllOf(tensors.filter(takesLossScale), violations) ? passingLog2Scale(assessment, settings) : undefined;
  // Values that are too large for FP16 are hardly ever gradients.
  if (k === undefined || 2 ** k === scale || (k < 0 && !hasGradients)) return undefined;
  const caveat = areAllOf(tensors.filter(isGradient), violations) ? "" : "If these are gradients: ";
  return `${caveat}--scale ${k >= 0 && k < 53 ? 2 ** k : `2**${k}`} would pass: a loss scale of 2^${k}.`;
}

function otherCast(violations: Violation[], assessment: Assessment, settings: GateSettings): string | undefined {
  const { casts, tensors } = assessment;
  if (violations.some(({ cast }) => cast === null)) return undefined;
  const passing = casts.filter(({ id }) => !violations.some(({ cast }) => cast === id));
  if (passing.length > 0) return `-f ${passing.map(({ id }) => id)} would pass.`;
  // A flag such as --rounding would apply to another format too.
  if (casts.some(({ id, name }) => id !== name)) return undefined;
  const untried = ["bf16", "tf32"].filter((id) => !casts.some((cast) => cast.id === id)).map((id) => parseCast(id));
  const keepsUpdates = (cast: Cast): boolean => updateFaultsOf(assessment.runs ?? [], [cast]).length === 0;
  const wider = untried
    .filter(keepsUpdates)
    .find((cast) => tensors.every((tensor) => wouldPass(tensor, cast, assessment, settings)));
  return wider && `-f ${wider.id} would pass.`;
}

function withoutOptimizerState(violations: Violation[], { tensors }: Assessment): string | undefined {
  const state = tensors.filter(({ role }) => role === "optimizer-state");
  if (state.length === tensors.length || !areAllOf(state, violations)) return undefined;
  const prefixes = [...new Set(violations.map(({ name }) => name.split(".")[0]))];
  const isStateOnly = (prefix: string): boolean =>
    /^\w+$/.test(prefix) &&
    violations.every(({ name }) => name !== prefix) &&
    tensors.every(({ name, role }) => role === "optimizer-state" || !name.startsWith(`${prefix}.`));
  const flags = prefixes.map((prefix) => `--exclude '${prefix}.*'`).join(" ");
  const how = prefixes.length <= 3 && prefixes.every(isStateOnly) ? flags : "leaving it out with --exclude";
  return `Only optimizer state fails. If that stays as stored, ${how} would pass.`;
}

function withoutConstants(violations: Violation[], { constants, tensors }: Assessment): string | undefined {
  if (constants.size === tensors.length || violations.some(({ cast }) => cast === null)) return undefined;
  if (!areAllOf(constants.keys(), violations)) return undefined;
  return "Only constants fail. If your conversion clamps them or keeps them wide, leave them out with --exclude.";
}

export function remedyFor(violations: Violation[], assessment: Assessment, settings: GateSettings): string | undefined {
  if (violations.length === 0) return undefined;
  if (!settings.allowUnread && whollySkippedRuns(assessment).length > 0) return RECORD_LATER_STEPS;
  if (violations.every(({ limit }) => limit === "unread")) {
    const exclude = assessment.runs?.some(isIncomplete) ? "" : ", or leave it out with --exclude";
    return `Everything that was read passes. To accept the rest unchecked, pass --allow-unread${exclude}.`;
  }
  if (violations.every(({ limit }) => limit === "lostUpdates" || limit === "optimizerState"))
    return "Only the optimizer's step fails, and FP32 weights would pass.";
  // Another scale or cast could not be compared with the baseline.
  if (settings.baseline) return undefined;
  return (
    withoutOptimizerState(violations, assessment) ??
    withoutConstants(violations, assessment) ??
    otherScale(violations, assessment, settings) ??
    otherCast(violations, assessment, settings)
  );
}
