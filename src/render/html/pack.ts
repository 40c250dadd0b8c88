/** From a report to the data that the page's script draws. */

import { fits, VERDICTS } from "../../measure/figures.js";
import { castLabel, parseCast } from "../../numerics/casts.js";
import { ceilLog2 } from "../../numerics/powers.js";
import { edgesOf, headroom } from "../../numerics/rounder.js";
import { isGradient } from "../../report/roles.js";
import type { Report, Tensor } from "../../report/schema.js";
import { situationOfReport } from "../../report/situation.js";
import { greatest, sumOf } from "../../support/collections.js";
import { printable, shapeText } from "../../support/text.js";
import { labeller } from "../summary.js";
import { zonesOf } from "../zones.js";
import type { CastRow, PackedHistogram, PageData, ScaleCurve, TensorRow } from "./page-data.js";

function packed(histogram: Record<string, number>): PackedHistogram {
  const octaves = Object.keys(histogram).map(Number);
  if (octaves.length === 0) return [0];
  const result: PackedHistogram = [Math.min(...octaves)];
  for (let octave = result[0], last = Math.max(...octaves); octave <= last; octave++)
    result.push(histogram[octave] ?? 0);
  return result;
}

/** The page shows two digits. */
function brief(value: number): number {
  return Math.min(Number(value.toPrecision(5)), Number.MAX_VALUE);
}

/** Underflow is an exact sum of octaves. The other two edges are within a thousandth of an octave's. */
function scaleCurve(report: Report): ScaleCurve | null {
  const { tensors, hasGradients, negligible, window, windowApplies } = situationOfReport(report);
  const scaled = tensors.filter(
    (tensor) => tensor.nonzero > 0 && (!hasGradients || (isGradient(tensor) && !negligible.has(tensor))),
  );
  if (scaled.length === 0) return null;
  const cast = window?.cast ?? parseCast("fp16");
  const counts = new Map<number, number>();
  for (const { histogram } of scaled) {
    for (const octave in histogram) counts.set(Number(octave), (counts.get(Number(octave)) ?? 0) + histogram[octave]);
  }
  const countIn = (wanted: (octave: number) => boolean): number =>
    sumOf([...counts], ([octave, count]) => (wanted(octave) ? count : 0));
  const total = countIn(() => true);
  const edges = edgesOf(cast);
  const [nonzero, normal, overflow] = [edges.nonzero, edges.normal, edges.overflow].map(({ at }) => ceilLog2(at));
  const highest = headroom(greatest(scaled, ({ maxAbs }) => maxAbs).maxAbs, cast);
  const lowest = Math.min(window?.log2Min ?? highest - 24, highest, 0);
  const points: ScaleCurve["points"] = [];
  for (let k = lowest - 8; k <= Math.max(highest, window?.log2Min ?? 0, 0) + 10; k++) {
    const underflow = countIn((octave) => octave + k <= nonzero);
    const overflowing = Math.max(
      countIn((octave) => octave + k > overflow),
      k > highest ? 1 : 0,
    );
    points.push({
      k,
      underflow: underflow / total,
      subnormal: (countIn((octave) => octave + k <= normal) - underflow) / total,
      overflow: overflowing / total,
    });
  }
  return {
    points,
    window:
      report.advice.lossScale && window && windowApplies
        ? { log2Min: window.log2Min, log2Max: window.log2Max, log2Recommended: window.log2Recommended }
        : null,
  };
}

export function packPage(report: Report): PageData {
  const { casts } = situationOfReport(report);
  const labelOf = labeller(report.tensors);
  const abouts = new Map<string, number>();
  const rowOf = (tensor: Tensor): TensorRow => {
    const { file, shape, dtype, role, count, nonzero, nan, inf, minAbs, maxAbs, rms } = tensor;
    const about = printable(`${file}, shape ${shapeText(shape)}, ${dtype}, role ${role}`);
    if (!abouts.has(about)) abouts.set(about, abouts.size);
    const results = casts.map(({ id }): CastRow => {
      const { verdict, overflow, underflow, subnormal, error } = tensor.casts[id];
      return [VERDICTS.indexOf(verdict), overflow, underflow, subnormal, error && brief(error.l2)];
    });
    return [
      labelOf(tensor),
      abouts.get(about) ?? 0,
      count,
      nonzero,
      nan + inf,
      brief(minAbs ?? 0),
      brief(maxAbs),
      brief(rms),
      packed(tensor.histogram),
      results,
    ];
  };
  const tensors = report.tensors.map(rowOf);
  return {
    verdicts: VERDICTS,
    casts: casts.map((cast) => ({
      label: castLabel(cast.id),
      format: castLabel(cast.name),
      zones: cast.scaling ? null : zonesOf(cast, report.scale),
    })),
    firstCast: Math.max(
      casts.findIndex(({ id }) => !fits(report.total.casts[id].verdict)),
      0,
    ),
    histogram: packed(report.total.histogram),
    curve: scaleCurve(report),
    abouts: [...abouts.keys()],
    tensors,
  };
}
