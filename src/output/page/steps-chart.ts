import { greatest } from "../../support/collections.js";
import { figure, grouped } from "../../support/text.js";
import type { Charts, PageStep } from "../report/html/page-data.js";
import { box, label, legend, line, linear, picture, powerAxis, type Scale } from "./chart.js";

const LEFT = 58;
const TOP = 20;
const BOTTOM = 220;
/** Octaves shown beyond the data. */
const MARGIN = 3;
const WIDEST_COLUMN = 72;
/** A column needs this much for the figures in and under it. */
const LABELLED_PITCH = 40;

function hasWindow(step: PageStep): step is PageStep & { log2Min: number; log2Max: number } {
  return step.log2Min !== null && step.log2Max !== null;
}

function octavesOf(steps: PageStep[]): number[] {
  const ends = steps.filter(hasWindow).flatMap(({ log2Min, log2Max }) => [log2Min, log2Max]);
  if (ends.length > 0) return ends;
  const amaxes = steps.flatMap(({ maxAbs }) => (maxAbs > 0 ? Math.ceil(Math.log2(maxAbs)) : []));
  return amaxes.length > 0 ? amaxes : [0];
}

/** Each scale takes an octave of height around its own mark, so that a window of one scale can be seen. */
function windowColumn(step: PageStep, left: number, width: number, y: Scale): SVGElement[] {
  if (!hasWindow(step)) return [];
  const { log2Min, log2Max, text } = step;
  const top = y(log2Max + 0.5);
  const bottom = Math.max(y(log2Min - 0.5), top);
  const parts = [
    box(left, TOP, width, top - TOP, "zone backdrop overflow", text),
    box(left, top, width, bottom - top, "zone normal", text),
    box(left, bottom, width, BOTTOM - bottom, "zone backdrop subnormal", text),
  ];
  if (width < LABELLED_PITCH * 0.8) return parts;
  const centre = left + width / 2;
  if (log2Min > log2Max) return [...parts, label(centre, top + 4, "none", "middle", "strong halo")];
  const isTall = bottom - top >= 32;
  return [
    ...parts,
    label(centre, isTall ? top + 13 : top - 4, `2^${log2Max}`, "middle", "strong halo"),
    label(centre, isTall ? bottom - 4 : bottom + 13, `2^${log2Min}`, "middle", "strong halo"),
  ];
}

function amaxColumn({ maxAbs, text }: PageStep, left: number, width: number, y: Scale): SVGElement[] {
  const top = y(Math.log2(maxAbs));
  return [box(left + width / 4, top, width / 2, BOTTOM - top, "bar", text)];
}

/** The steps are evenly spaced, since those of a recording double. */
export function stepsChart({ steps, log2Fixed }: NonNullable<Charts["run"]>, width: number): Element[] {
  const showsWindows = steps.some(hasWindow);
  const octaves = octavesOf(steps);
  const low = greatest(octaves, (octave) => -octave) - MARGIN;
  const high = greatest(octaves, (octave) => octave) + MARGIN;
  const y = linear(low, high, BOTTOM, TOP);
  const right = width - 12;
  const pitch = (right - LEFT) / steps.length;
  const across = pitch < 6 ? pitch : Math.min(pitch * 0.8, WIDEST_COLUMN);
  const isRoomy = pitch >= LABELLED_PITCH;
  const every = Math.ceil((grouped(steps[steps.length - 1].step).length * 7 + 12) / pitch);

  const columns = steps.flatMap((step, index) => {
    const centre = LEFT + (index + 0.5) * pitch;
    const parts = (showsWindows ? windowColumn : amaxColumn)(step, centre - across / 2, across, y);
    if (index % every === 0) parts.push(label(centre, BOTTOM + 16, grouped(step.step), "middle", "strong"));
    if (isRoomy) parts.push(label(centre, BOTTOM + 32, figure(step.maxAbs)));
    if (step.nonFinite > 0) parts.push(label(centre, TOP - 6, "✕", "middle", "alert"));
    if (isRoomy && showsWindows && !hasWindow(step)) parts.push(label(centre, (TOP + BOTTOM) / 2, "not judged"));
    return parts;
  });
  const fixed = log2Fixed === undefined ? [] : [line(LEFT, y(log2Fixed), right, y(log2Fixed), "recommended")];
  const parts = [
    ...powerAxis(low, high, y, LEFT, right),
    ...columns.filter(({ tagName }) => tagName !== "text"),
    ...fixed,
    ...columns.filter(({ tagName }) => tagName === "text"),
    label(LEFT - 7, BOTTOM + 16, "step", "end"),
  ];
  if (isRoomy) parts.push(label(LEFT - 7, BOTTOM + 32, "largest", "end"));

  const keys: [SVGElement, string][] = [];
  if (showsWindows) {
    keys.push([box(0, 0, 24, 12, "zone subnormal"), "too low"]);
    keys.push([box(0, 0, 24, 12, "zone normal"), "window"]);
    keys.push([box(0, 0, 24, 12, "zone overflow"), "overflow"]);
  }
  if (log2Fixed !== undefined) keys.push([line(0, 6, 24, 6, "recommended"), `a fixed scale of 2^${log2Fixed}`]);
  if (steps.some(({ nonFinite }) => nonFinite > 0)) keys.push([label(12, 11, "✕", "middle", "alert"), "NaN or Inf"]);
  const description = steps.length <= 12 ? steps.map(({ text }) => text).join(". ") : `${grouped(steps.length)} steps`;
  return [picture(width, BOTTOM + (isRoomy ? 38 : 22), description, parts), legend(keys)];
}
