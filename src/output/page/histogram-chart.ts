import { grouped, percent } from "../../support/text.js";
import type { Magnitudes } from "../report/html/page-data.js";
import { axisFor } from "../report/zones.js";
import { LETTER_WIDTH, Plot, zoneLegend, zoneRanges } from "./chart.js";
import { html } from "./dom.js";

const TOP = 10;
const AXIS_HEIGHT = 42;
const ROW_HEIGHT = 22;

export function histogramChart(
  { histogram: [lowest, ...counts], zones }: Magnitudes,
  width: number,
  barsHeight: number,
): Element[] {
  if (counts.length === 0) return [html("p", {}, "There is no finite value other than zero.")];
  const formats = new Map(zones);
  const left = Math.max(58, ...[...formats.keys()].map((format) => (LETTER_WIDTH + 1) * format.length + 10));
  const plot = new Plot(width, TOP, TOP + barsHeight, left);
  const { bottom } = plot;
  const highest = lowest + counts.length - 1;
  const { low, high } = axisFor([lowest, highest], [...formats.values()]);
  const x = plot.powersAlong(low, high);
  const total = counts.reduce((sum, count) => sum + count);
  const tallest = Math.max(...counts);

  for (const part of [0.5, 1]) plot.level(bottom - part * barsHeight, percent((part * tallest) / total));
  for (const [index, count] of counts.entries()) {
    if (count === 0) continue;
    const octave = lowest + index;
    const height = Math.max((count / tallest) * barsHeight, 1.5);
    const across = x(octave) - x(octave - 1);
    const tip = `2^${octave - 1} to 2^${octave}: ${grouped(count)} (${percent(count / total)})`;
    const gap = across > 4 ? 1 : 0;
    plot.box(x(octave - 1), bottom - height, Math.max(across - gap, 1), height, "bar", tip);
  }
  plot.line(left, bottom, plot.right, bottom, "axis");
  for (const [row, [format, edges]] of [...formats].entries()) {
    const y = bottom + AXIS_HEIGHT + row * ROW_HEIGHT;
    plot.label(left - 6, y + 12, format, "end", "strong");
    for (const { name, from, to } of zoneRanges(edges))
      plot.box(x(from), y, x(to) - x(from), ROW_HEIGHT - 6, `zone ${name}`, `${format}: ${name}`);
  }
  const description = `Histogram of magnitudes from 2^${lowest - 1} to 2^${highest}, above each format's zones`;
  const chart = plot.picture(AXIS_HEIGHT + formats.size * ROW_HEIGHT, description);
  return formats.size > 0 ? [chart, zoneLegend()] : [chart];
}
