import { greatest } from "../../support/collections.js";
import { figure, grouped } from "../../support/text.js";
import type { Steps } from "../report/html/page-data.js";
import { type Key, LETTER_WIDTH, legend, Plot, type Scale, stroke, swatch } from "./chart.js";
import { svg } from "./dom.js";

/** Octaves shown beyond the data. */
const MARGIN = 3;
const WIDEST_COLUMN = 72;
/** A column needs this much for the figures in and under it. */
const LABELLED_PITCH = 40;
const ZONES = { subnormal: "too low", normal: "window", overflow: "overflow" };

type Step = Steps["steps"][number];

function hasWindow(step: Step): step is Step & { log2Min: number; log2Max: number } {
  return step.log2Min !== null && step.log2Max !== null;
}

function octavesOf(steps: Step[]): number[] {
  const ends = steps.filter(hasWindow).flatMap(({ log2Min, log2Max }) => [log2Min, log2Max]);
  if (ends.length > 0) return ends;
  const amaxes = steps.flatMap(({ maxAbs }) => (maxAbs > 0 ? Math.ceil(Math.log2(maxAbs)) : []));
  return amaxes.length > 0 ? amaxes : [0];
}

/** Each scale takes an octave of height around its own mark, so that a window of one scale can be seen. */
function drawWindow(plot: Plot, step: Step, centre: number, width: number, y: Scale): void {
  const isLabelled = width >= LABELLED_PITCH * 0.8;
  if (!hasWindow(step)) {
    if (isLabelled) plot.label(centre, (plot.top + plot.bottom) / 2, "not judged");
    return;
  }
  const { log2Min, log2Max, text } = step;
  const left = centre - width / 2;
  const top = y(log2Max + 0.5);
  const bottom = Math.max(y(log2Min - 0.5), top);
  plot.box(left, plot.top, width, top - plot.top, "zone backdrop overflow", text);
  plot.box(left, top, width, bottom - top, "zone normal", text);
  plot.box(left, bottom, width, plot.bottom - bottom, "zone backdrop subnormal", text);
  if (!isLabelled) return;
  if (log2Min > log2Max) {
    plot.label(centre, top + 4, "none", "middle", "strong halo");
    return;
  }
  const isTall = bottom - top >= 32;
  plot.label(centre, isTall ? top + 13 : top - 4, `2^${log2Max}`, "middle", "strong halo");
  plot.label(centre, isTall ? bottom - 4 : bottom + 13, `2^${log2Min}`, "middle", "strong halo");
}

function drawAmax(plot: Plot, { maxAbs, text }: Step, centre: number, width: number, y: Scale): void {
  const top = y(Math.log2(maxAbs));
  plot.box(centre - width / 4, top, width / 2, plot.bottom - top, "bar", text);
}

/** The steps are evenly spaced, since those of a recording double. */
export function stepsChart({ steps, log2Fixed }: Steps, width: number): Element[] {
  const showsWindows = steps.some(hasWindow);
  const octaves = octavesOf(steps);
  const low = greatest(octaves, (octave) => -octave) - MARGIN;
  const high = greatest(octaves, (octave) => octave) + MARGIN;
  const plot = new Plot(width, 20, 220);
  const { left, right, top, bottom } = plot;
  const y = plot.powersUp(low, high);
  const pitch = (right - left) / steps.length;
  const across = pitch < 6 ? pitch : Math.min(pitch * 0.8, WIDEST_COLUMN);
  const isRoomy = pitch >= LABELLED_PITCH;
  const every = Math.ceil((grouped(steps[steps.length - 1].step).length * LETTER_WIDTH + 12) / pitch);

  for (const [index, step] of steps.entries()) {
    const centre = left + (index + 0.5) * pitch;
    (showsWindows ? drawWindow : drawAmax)(plot, step, centre, across, y);
    if (index % every === 0) plot.label(centre, bottom + 16, grouped(step.step), "middle", "strong");
    if (isRoomy) plot.label(centre, bottom + 32, figure(step.maxAbs));
    if (step.nonFinite > 0) plot.label(centre, top - 6, "✕", "middle", "alert");
  }
  plot.label(left - 7, bottom + 16, "step", "end");
  if (isRoomy) plot.label(left - 7, bottom + 32, "largest", "end");

  const keys: Key[] = showsWindows ? Object.entries(ZONES).map(([zone, text]) => swatch(`zone ${zone}`, text)) : [];
  if (log2Fixed !== undefined) {
    plot.line(left, y(log2Fixed), right, y(log2Fixed), "recommended");
    keys.push(stroke("recommended", `a fixed scale of 2^${log2Fixed}`));
  }
  if (steps.some(({ nonFinite }) => nonFinite > 0))
    keys.push([svg("text", { x: 7, y: 11, class: "alert" }, "✕"), "NaN or Inf"]);
  const description = steps.length <= 12 ? steps.map(({ text }) => text).join(". ") : `${grouped(steps.length)} steps`;
  return [plot.picture(isRoomy ? 38 : 22, description), legend(keys)];
}
