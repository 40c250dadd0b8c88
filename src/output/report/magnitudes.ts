/** The deciding tensors' magnitudes, and where each format's zones lie on their axis. */

import { addHistogram } from "../../measure/pooling.js";
import { histogramOf } from "../../measure/stats.js";
import { emptyTally } from "../../measure/tally.js";
import { castLabel } from "../../numerics/casts.js";
import type { Assessed } from "../../report/assemble.js";
import type { Assessment } from "../../report/assessment.js";
import { isGradient } from "../../report/roles.js";
import { scaleOf } from "../../report/selection.js";
import { type Zones, zonesOf } from "./zones.js";

export interface Magnitudes {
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

/** Where tensors were cast at different scales, the axis is of the values as they were cast. */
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
  const showsAdvice = deciding.every(isGradient) && scales.size === 1 && !assessment.scalerScale;
  for (const cast of casts.filter(({ scaling }) => !scaling)) {
    const label = castLabel(cast.name);
    if (showsAdvice && window?.cast === cast && 2 ** window.log2Recommended !== axisScale)
      zones.set(`${label} at 2^${window.log2Recommended}`, zonesOf(cast, 2 ** window.log2Recommended));
    zones.set(label, zonesOf(cast, axisScale));
  }
  return { histogram, zones };
}
