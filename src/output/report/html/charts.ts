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
import { figure, grouped } from "../../../support/text.js";
import { tag } from "../../html.js";
import { forwardPassOf, markOf } from "../forward-pass.js";
import { magnitudesOf } from "../magnitudes.js";
import { type StepSummary, stepWindowText } from "../steps.js";
import { packedHistogram } from "./pack.js";
import type { Charts, ScaleCurve } from "./page-data.js";

interface Chart {
  id: string;
  title: string;
  note: string;
  data: Charts;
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

function stepsChart({ report, assessment }: Assessed): Chart | undefined {
  const { steps = [] } = report.advice;
  if (steps.length < 2) return undefined;
  const hasWindows = steps.some(({ log2Min }) => log2Min !== null);
  const window = trustedWindow(assessment);
  const log2Fixed = window && widthOf(window) >= 0 ? window.log2Recommended : undefined;
  return {
    id: "steps",
    title: hasWindows ? "The window over the steps" : "The largest value over the steps",
    note: hasWindows
      ? "The loss scales at which FP16 holds each step's gradients. A GradScaler works its way up to the top."
      : "The largest magnitude at each step.",
    data: { run: { steps: steps.map((step) => ({ ...step, text: stepText(step) })), log2Fixed } },
  };
}

function forwardChart({ assessment }: Assessed): Chart | undefined {
  const pass = forwardPassOf(assessment);
  if (!pass) return undefined;
  const { step, results, cast, firstOverflow } = pass;
  const among = new Set(results);
  const mark = { ...markOf(pass), isFault: firstOverflow !== undefined };
  const order = results[0].estimated ? "judged result, in the order of execution" : "saved activation, in order";
  const forward = {
    results: assessment.listed.flatMap((tensor, index) => (among.has(tensor) ? index : [])),
    spoilt: results.flatMap((tensor, place) => (hasNonFinite(tensor) ? place : [])),
    format: castLabel(cast.name),
    largest: cast.format.max,
    mark,
  };
  return {
    id: "forward",
    title: "The largest forward value along the model",
    note: `Each ${order}${step === undefined ? "" : `, at step ${step}`}. ${mark.caption}`,
    data: { forward },
  };
}

function magnitudesChart(assessed: Assessed): Chart | undefined {
  const magnitudes = magnitudesOf(assessed);
  if (!magnitudes) return undefined;
  const { histogram, zones } = magnitudes;
  const fates = zones.size > 0 ? ", and what each format does to a value of that size" : "";
  return {
    id: "magnitudes",
    title: "Magnitudes",
    note: `How many non-zero values lie between one power of two and the next${fates}.`,
    data: { magnitudes: { histogram: packedHistogram(histogram), zones: [...zones] } },
  };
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

function lossScaleChart({ assessment }: Assessed): Chart | undefined {
  const { scale } = assessment;
  const window = trustedWindow(assessment);
  if (!window || assessment.stepWindows.length > 1) return undefined;
  const { log2Min, log2Max, log2Recommended } = window;
  const gradients = assessment.tensors.filter((tensor) => followsLossScale(tensor, assessment) && tensor.nonzero > 0);
  const counting = gradients.filter((tensor) => !assessment.overflowOnly.has(tensor));
  const noisy = gradients.length - counting.length;
  const isOpen = widthOf(window) >= 0;
  const but = noisy > 0 ? `, apart from ${grouped(noisy)} that may be only rounding noise` : "";
  const verdict = isOpen
    ? `Inside the shaded window, 2^${log2Min} to 2^${log2Max}, every gradient fits${but}.`
    : "No scale suits every gradient.";
  const curve = {
    points: curvePoints(counting.length > 0 ? counting : gradients, window, Math.log2(scale)),
    window: isOpen ? { log2Min, log2Max, log2Recommended } : null,
    log2Given: scale === 1 ? undefined : Math.log2(scale),
  };
  return {
    id: "loss-scale",
    title: "Loss scale",
    note: `The share of the gradients' values that would underflow, be subnormal or overflow in FP16 at each scale. ${verdict}`,
    data: { curve },
  };
}

export function chartsOf(assessed: Assessed): { markup: string; data: Charts } {
  const charts = [stepsChart, forwardChart, magnitudesChart, lossScaleChart].flatMap(
    (chartOf) => chartOf(assessed) ?? [],
  );
  const sections = charts.map(
    ({ id, title, note }) =>
      `<section id="${id}" class="figure">${tag("h2", title)}${tag("p", note, "note")}<div class="chart"></div></section>`,
  );
  return { markup: sections.join("\n"), data: Object.assign({}, ...charts.map(({ data }) => data)) };
}
