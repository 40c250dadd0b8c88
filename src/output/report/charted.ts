/** What the charts show, in the terminal and on the page. */

import { addHistogram } from "../../measure/pooling.js";
import { histogramOf } from "../../measure/stats.js";
import { emptyTally } from "../../measure/tally.js";
import { type Cast, castLabel } from "../../numerics/casts.js";
import type { Assessed } from "../../report/assemble.js";
import type { Assessment } from "../../report/assessment.js";
import { isGradient } from "../../report/roles.js";
import type { Report, Tensor } from "../../report/schema.js";
import { hasNonFinite, isForward, scaleOf } from "../../report/selection.js";
import { placeText } from "../../report/wording.js";
import { greatest } from "../../support/collections.js";
import { figure, scaleText } from "../../support/text.js";
import { type Zones, zonesOf } from "./zones.js";

/** Fewer make no line. */
const FEWEST_RESULTS = 8;

export type StepSummary = NonNullable<Report["advice"]["steps"]>[number];

interface ForwardPass {
  step?: number;
  /** In the order of execution, or of the file. */
  results: Tensor[];
  /** The selected format with the least range. */
  cast: Cast;
  /** The first result that overflows it or already holds NaN or Inf, which is a fault, or else the largest. */
  mark: { place: number; label: string; caption: string; isFault: boolean };
}

interface Magnitudes {
  histogram: Record<string, number>;
  /** By label. A scaled cast moves its range to each block, so it has no place on the axis. */
  zones: Map<string, Zones>;
}

function histogramAt(axisScale: number, assessment: Assessment): Magnitudes["histogram"] {
  const tally = emptyTally(0);
  for (const tensor of assessment.deciding) {
    addHistogram(tally, tensor.histogram, Math.round(Math.log2(scaleOf(tensor, assessment) / axisScale)));
  }
  return histogramOf(tally);
}

/** Of the deciding tensors. Where they were cast at different scales, the axis is of the values as they were cast. */
export function magnitudesOf({ report, assessment }: Assessed): Magnitudes | undefined {
  // A run's charts say more than one histogram of all its steps.
  if (assessment.steps.length > 1 || report.recordings) return undefined;
  const { casts, deciding, usableWindow: window } = assessment;
  const scales = new Set(deciding.map((tensor) => scaleOf(tensor, assessment)));
  const axisScale = scales.size === 1 ? [...scales][0] : 1;
  const isTotal = scales.size === 1 && deciding.length === report.tensors.length;
  const histogram = isTotal ? report.total.histogram : histogramAt(axisScale, assessment);
  if (Object.keys(histogram).length === 0) return undefined;
  const zones = new Map<string, Zones>();
  const showsAdvice =
    deciding.every(isGradient) && scales.size === 1 && !assessment.scalerScale && !assessment.keepsScale;
  for (const cast of casts.filter(({ scaling }) => !scaling)) {
    const label = castLabel(cast.name);
    if (showsAdvice && window?.cast === cast && 2 ** window.log2Recommended !== axisScale)
      zones.set(`${label} at 2^${window.log2Recommended}`, zonesOf(cast, 2 ** window.log2Recommended));
    zones.set(axisScale === 1 ? label : `${label} at ${scaleText(axisScale)}`, zonesOf(cast, axisScale));
  }
  return { histogram, zones };
}

/** The largest forward values of the step with the first overflow or, without one, with the largest value. */
export function forwardPassOf({ listed: tensors, casts }: Assessment): ForwardPass | undefined {
  const unscaled = casts.filter(({ scaling }) => !scaling);
  const forward = tensors.filter(isForward);
  if (unscaled.length === 0 || forward.length === 0) return undefined;
  const cast = greatest(unscaled, ({ format }) => -format.max);
  const fault = forward.find((tensor) => tensor.casts[cast.id].overflow > 0 || hasNonFinite(tensor));
  const marked = fault ?? greatest(forward, ({ maxAbs }) => maxAbs);
  const { step, nan, inf, maxAbs } = marked;
  const results = forward.filter((tensor) => tensor.step === step);
  if (results.length < FEWEST_RESULTS) return undefined;
  const where = placeText({ ...marked, step: undefined });
  const first = nan > 0 && inf === 0 ? "first NaN" : "first overflow";
  const words = fault
    ? { label: first, caption: `The ${first} is in ${where}.` }
    : { label: `largest, ${figure(maxAbs)}`, caption: `The largest is ${figure(maxAbs)}, in ${where}.` };
  return { step, results, cast, mark: { place: results.indexOf(marked), isFault: fault !== undefined, ...words } };
}

export function stepWindowText({ log2Min, log2Max }: StepSummary): string {
  if (log2Min === null || log2Max === null) return "";
  return log2Min > log2Max ? "none" : `2^${log2Min} to 2^${log2Max}`;
}
