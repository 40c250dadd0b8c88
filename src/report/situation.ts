/** What the choice, the findings and the renderers all need to know about the measured tensors. */

import { type Cast, parseCast } from "../numerics/casts.js";
import { greatest } from "../support/collections.js";
import { byCodePoint } from "../support/text.js";
import { lossScaleWindow, NARROWEST_USABLE_WINDOW, type Window } from "./advice/loss-scale.js";
import { negligibleGradients } from "./noise.js";
import { isGradient, type Role } from "./roles.js";
import type { Report, Tensor } from "./schema.js";

export interface Situation {
  /** By file and name, so that nothing depends on the order in which inputs were given or reports merged. */
  tensors: Tensor[];
  casts: Cast[];
  scale: number;
  budget: number;
  roles: Set<Role>;
  negligible: Set<Tensor>;
  /** FP16's, over the gradients or, with none, over the tensors of unknown role. */
  window?: Window;
  hasGradients: boolean;
  /** False when it covers only the few unknown tensors, such as buffers, among others that are no gradients. */
  windowApplies: boolean;
  /** Whether an FP16 cast is selected at all. */
  hasFp16: boolean;
  /** The window, if the choice may use it. */
  usableWindow?: Window;
}

export function situationOf(measured: readonly Tensor[], casts: Cast[], scale: number, budget: number): Situation {
  const tensors = measured.toSorted((left, right) =>
    left.file === right.file ? byCodePoint(left.name, right.name) : byCodePoint(left.file, right.file),
  );
  const negligible = negligibleGradients(tensors);
  const hasGradients = tensors.some(isGradient);
  const scalable = tensors.filter((tensor) =>
    hasGradients ? isGradient(tensor) && !negligible.has(tensor) : tensor.role === "unknown",
  );
  const halves = casts.filter(({ name, scaling }) => name === "fp16" && !scaling);
  const hasFp16 = halves.length > 0;
  const windows = (hasFp16 ? halves : [parseCast("fp16")]).flatMap((cast) => lossScaleWindow(scalable, cast) ?? []);
  const window: Window | undefined = greatest(windows, ({ log2Min, log2Max }) => log2Max - log2Min);
  const usable = hasGradients && hasFp16 && window && window.log2Max - window.log2Min >= NARROWEST_USABLE_WINDOW;
  const roles = new Set(tensors.map(({ role }) => role));
  return {
    tensors,
    casts,
    scale,
    budget,
    roles,
    negligible,
    window,
    hasGradients,
    windowApplies: hasGradients || roles.size === 1,
    hasFp16,
    usableWindow: usable ? window : undefined,
  };
}

const known = new WeakMap<Report, Situation>();

export function situationOfReport(report: Report): Situation {
  const cached = known.get(report);
  if (cached) return cached;
  const casts = report.casts.map(({ id }) => parseCast(id));
  const situation = situationOf(report.tensors, casts, report.scale, report.advice.budget);
  known.set(report, situation);
  return situation;
}
