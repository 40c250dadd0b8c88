/** The deciding tensors' magnitudes, and where each format's zones lie on their axis. */
import { addHistogram, histogramOf } from "../measure/figures.js";
import { emptyTally } from "../measure/tally.js";
import { castLabel } from "../numerics/casts.js";
import { decidingTensors } from "../report/advice/choice.js";
import { scaleBesideGradients } from "../report/advice/training-findings.js";
import { isGradient } from "../report/roles.js";
import type { Report } from "../report/schema.js";
import { scaleOf, situationOfReport } from "../report/situation.js";
import { type Zones, zonesOf } from "./zones.js";

export interface Magnitudes {
  histogram: Record<string, number>;
  /** By label. A scaled cast moves its range to each block, so it has no place on the axis. */
  zones: Map<string, Zones>;
}

/** Where tensors were cast at different scales, the axis is of the values as they were cast. */
export function magnitudesOf(report: Report): Magnitudes {
  const situation = situationOfReport(report);
  const { casts, usableWindow: window } = situation;
  const deciding = decidingTensors(situation);
  const scales = new Set(deciding.map((tensor) => scaleOf(tensor, situation)));
  const axisScale = scales.size === 1 ? [...scales][0] : 1;
  const tally = emptyTally(0);
  for (const tensor of deciding) {
    const shift = Math.round(Math.log2(scaleOf(tensor, situation) / axisScale));
    addHistogram(tally, tensor.histogram, shift);
  }
  const zones = new Map<string, Zones>();
  const showsAdvice = deciding.every(isGradient) && scales.size === 1 && !scaleBesideGradients(situation);
  for (const cast of casts.filter(({ scaling }) => !scaling)) {
    const label = castLabel(cast.name);
    if (showsAdvice && window?.cast === cast && 2 ** window.log2Recommended !== axisScale)
      zones.set(`${label} at 2^${window.log2Recommended}`, zonesOf(cast, 2 ** window.log2Recommended));
    zones.set(label, zonesOf(cast, axisScale));
  }
  return { histogram: histogramOf(tally), zones };
}
