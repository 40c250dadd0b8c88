/** Whether the gate would pass in another cast or at another loss scale, by estimate. */

import type { Cast } from "../../numerics/casts.js";
import { estimatedStats } from "../estimates.js";
import { type Scaled, widthOf } from "../loss-scale.js";
import { takesLossScale } from "../roles.js";
import type { Tensor } from "../schema.js";
import { type Selection, scaleOf } from "../selection.js";
import { breaches, type GateSettings, rulesFor } from "./limits.js";

/** Without a `scale`, at the one that the tensor was cast at. */
export function wouldPass(
  tensor: Tensor,
  cast: Cast,
  selection: Selection,
  settings: GateSettings,
  scale = scaleOf(tensor, selection),
): boolean {
  const stats = estimatedStats(tensor, cast, scale);
  return breaches({ tensor, cast, scale, stats }, rulesFor(tensor, settings), selection).length === 0;
}

/** The recommended scale or, where the gate's limits leave that no room, the middle of those that pass. */
export function passingLog2Scale(scaled: Scaled, settings: GateSettings): number | undefined {
  const { window, windowApplies, hasFp16 } = scaled;
  if (!window || !windowApplies || !hasFp16 || widthOf(window) < 0) return undefined;
  const { cast, log2Min, log2Max, log2Recommended } = window;
  const tensors = scaled.tensors.filter((tensor) => takesLossScale(tensor) && !tensor.scaleUnknown);
  const passes = (k: number): boolean => tensors.every((tensor) => wouldPass(tensor, cast, scaled, settings, 2 ** k));
  // The errors are estimates, so a scale counts only if the one below it passes too.
  if (passes(log2Recommended) && passes(log2Recommended - 1)) return log2Recommended;
  const passing = Array.from({ length: log2Max - log2Min + 1 }, (_, index) => log2Min + index).filter(passes);
  return passing[passing.length >> 1];
}
