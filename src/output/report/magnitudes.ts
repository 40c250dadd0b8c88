/** The deciding tensors' magnitudes, and where each format's zones lie on their axis. */

import { addHistogram } from "../../measure/pooling.js";
import { histogramOf } from "../../measure/stats.js";
import { emptyTally } from "../../measure/tally.js";
import { castLabel } from "../../numerics/casts.js";
import { scaleBesideGradients } from "../../report/advice/training-findings.js";
import { isGradient } from "../../report/roles.js";
import type { Report } from "../../report/schema.js";
import { type Situation, scaleOf, situationOfReport } from "../../report/situation.js";
import { type Zones, zonesOf } from "./zones.js";

export interface Magnitudes {
  histogram: Record<string, number>;
  /** By label. A scaled cast moves its range to each block, so it has no place on the axis. */
  zones: Map<string, Zones>;
}

function histogramAt(axisScale: number, situation: Situation): Magnitudes["histogram"] {
  const tally = emptyTally(0);
  for (const tensor of situation.deciding) {
    addHistogram(tally, tensor.histogram, Math.round(Math.log2(scaleOf(tensor, situation) / axisScale)));
  }
  return histogramOf(tally);
}

/** Where tensors were cast at different scales, the axis is of the values as they were cast. */
export function magnitudesOf(report: Report): Magnitudes {
  const situation = situationOfReport(report);
  const { casts, deciding, usableWindow: window } = situation;
  const scales = new Set(deciding.map((tensor) => scaleOf(tensor, situation)));
  const axisScale = scales.size === 1 ? [...scales][0] : 1;
  const isTotal = scales.size === 1 && deciding.length === report.tensors.length;
  const histogram = isTotal ? report.total.histogram : histogramAt(axisScale, situation);
  const zones = new Map<string, Zones>();
  const showsAdvice = deciding.every(isGradient) && scales.size === 1 && !scaleBesideGradients(situation);
  for (const cast of casts.filter(({ scaling }) => !scaling)) {
    const label = castLabel(cast.name);
    if (showsAdvice && window?.cast === cast && 2 ** window.log2Recommended !== axisScale)
      zones.set(`${label} at 2^${window.log2Recommended}`, zonesOf(cast, 2 ** window.log2Recommended));
    zones.set(label, zonesOf(cast, axisScale));
  }
  return { histogram, zones };
}
