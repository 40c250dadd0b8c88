/** Which charts a report gets, with the words above each and the data that the page's script draws. */

import { castLabel } from "../../../numerics/casts.js";
import { ceilLog2 } from "../../../numerics/powers.js";
import { edgesOf } from "../../../numerics/rounder.js";
import type { Assessed } from "../../../report/assemble.js";
import type { Assessment } from "../../../report/assessment.js";
import { type Window, widthOf } from "../../../report/loss-scale.js";
import type { Tensor } from "../../../report/schema.js";
import { followsLossScale, hasNonFinite } from "../../../report/selection.js";
import { sumOf } from "../../../support/collections.js";
import { figure, grouped, printable } from "../../../support/text.js";
import { section } from "../../html.js";
import { forwardPassOf, magnitudesOf, type StepSummary, stepWindowText } from "../charted.js";
import { packedHistogram, scriptJson } from "./pack.js";
import type { Chart, ScaleCurve } from "./page-data.js";

/** The script draws it from the data that follows it. */
export function chartMarkup(chart: Chart): string {
  return `<div class="chart figure"></div><script type="application/json">${scriptJson(chart)}</script>`;
}

function chartSection(title: string, note: string, chart: Chart): string {
  return section(chart.kind, title, note, chartMarkup(chart));
}

/** FP16's window, where a loss scale is in question and the gradients can be taken at their word. */
function trustedWindow(assessment: Assessment): Window | undefined {
  const { window, hasGradients, hasFp16 } = assessment;
  const applies = hasGradients && hasFp16 && !assessment.isBrokenRun && !assessment.scalerScale;
  return applies ? window : undefined;
}

function stepText(summary: StepSummary): string {
  const { step, maxAbs, nonFinite } = summary;
  const window = stepWindowText(summary);
  const faults = nonFinite > 0 ? `, ${grouped(nonFinite)} NaN or Inf` : "";
  return `Step ${step}: ${window && `window ${window}, `}largest ${figure(maxAbs)}${faults}`;
}

function stepsChart({ report, assessment }: Assessed): string {
  const steps = (report.advice.steps ?? []).map((step) => ({ ...step, text: stepText(step) }));
  if (steps.length < 2) return "";
  const window = trustedWindow(assessment);
  const log2Fixed = window && widthOf(window) >= 0 ? window.log2Recommended : undefined;
  const chart: Chart = { kind: "steps", steps, log2Fixed };
  if (steps.every(({ log2Min }) => log2Min === null))
    return chartSection("The largest value over the steps", "The largest magnitude at each step.", chart);
  const note = "The loss scales at which FP16 holds each step's gradients. A GradScaler works its way up to the top.";
  return chartSection("The window over the steps", note, chart);
}

function forwardChart({ assessment }: Assessed): string {
  const pass = forwardPassOf(assessment);
  if (!pass) return "";
  const { step, cast, mark } = pass;
  const among = new Set(pass.results);
  const results = assessment.listed.flatMap((tensor, index) =>
    among.has(tensor) ? { index, name: printable(tensor.name), amax: hasNonFinite(tensor) ? null : tensor.maxAbs } : [],
  );
  const order = pass.results[0].estimated ? "judged result, in the order of execution" : "saved activation, in order";
  const note = `Each ${order}${step === undefined ? "" : `, at step ${step}`}. ${mark.caption}`;
  const chart: Chart = { kind: "forward", results, format: castLabel(cast.name), largest: cast.format.max, mark };
  return chartSection("The largest forward value along the model", note, chart);
}

function magnitudesChart(assessed: Assessed): string {
  const magnitudes = magnitudesOf(assessed);
  if (!magnitudes) return "";
  const histogram = packedHistogram(magnitudes.histogram);
  const zones = [...magnitudes.zones];
  const fates = zones.length > 0 ? ", and what each format does to a value of that size" : "";
  const note = `How many non-zero values lie between one power of two and the next${fates}.`;
  return chartSection("Magnitudes", note, { kind: "magnitudes", histogram, zones });
}

/** Underflow is an exact sum of octaves. The other two edges are within a thousandth of an octave's. */
function curvePoints(gradients: Tensor[], { cast, log2Min, log2Max }: Window, given: number): ScaleCurve["points"] {
  const counts = new Map<number, number>();
  for (const { histogram } of gradients) {
    for (const octave in histogram) counts.set(Number(octave), (counts.get(Number(octave)) ?? 0) + histogram[octave]);
  }
  const countIn = (wanted: (octave: number) => boolean): number =>
    sumOf([...counts], ([octave, count]) => (wanted(octave) ? count : 0));
  const total = countIn(() => true);
  const edges = edgesOf(cast);
  const [nonzero, normal, overflow] = [edges.nonzero, edges.normal, edges.overflow].map(({ at }) => ceilLog2(at));
  const shown = [log2Min, log2Max, 0, Math.round(given)];
  const points: ScaleCurve["points"] = [];
  for (let k = Math.min(...shown) - 6; k <= Math.max(...shown) + 8; k++) {
    const underflow = countIn((octave) => octave + k <= nonzero);
    const inHigherOctaves = countIn((octave) => octave + k > overflow);
    const overflowing = Math.max(inHigherOctaves, k > log2Max ? 1 : 0);
    points.push({
      k,
      underflow: underflow / total,
      subnormal: (countIn((octave) => octave + k <= normal) - underflow) / total,
      overflow: overflowing / total,
    });
  }
  return points;
}

function lossScaleChart({ assessment }: Assessed): string {
  const { scale } = assessment;
  const window = trustedWindow(assessment);
  if (!window || assessment.stepWindows.length > 1) return "";
  const { log2Min, log2Max, log2Recommended } = window;
  const gradients = assessment.tensors.filter((tensor) => followsLossScale(tensor, assessment) && tensor.nonzero > 0);
  const counting = gradients.filter((tensor) => !assessment.overflowOnly.has(tensor));
  const noisy = gradients.length - counting.length;
  const isOpen = widthOf(window) >= 0;
  const but =
    noisy > 0 ? `, apart from ${grouped(noisy)} that may be only rounding noise, which the curves leave out` : "";
  const verdict = isOpen
    ? `Inside the shaded window, 2^${log2Min} to 2^${log2Max}, every gradient fits${but}.`
    : "No scale suits every gradient.";
  const note = `The share of the gradients' values that would underflow, be subnormal or overflow in FP16 at each scale. ${verdict}`;
  return chartSection("Loss scale", note, {
    kind: "loss-scale",
    points: curvePoints(counting.length > 0 ? counting : gradients, window, Math.log2(scale)),
    window: isOpen ? { log2Min, log2Max, log2Recommended } : undefined,
    log2Given: scale === 1 ? undefined : Math.log2(scale),
  });
}

/** A chart that would say nothing is left out. */
export function chartSections(assessed: Assessed): string {
  return stepsChart(assessed) + forwardChart(assessed) + magnitudesChart(assessed) + lossScaleChart(assessed);
}
