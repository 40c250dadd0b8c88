import { figure, grouped, percent } from "../../support/text.js";
import type { PageMagnitudes } from "../report/html/page-data.js";
import { axisFor } from "../report/zones.js";
import { box, label, line, linear, picture, powerLabel, ticks, zoneLegend, zoneRanges } from "./chart.js";
import { html } from "./dom.js";

const TOP = 10;
const AXIS_HEIGHT = 42;
const ROW_HEIGHT = 22;

export function histogramChart(
  { histogram: [lowest, ...counts], zones }: PageMagnitudes,
  width: number,
  barsHeight: number,
): Element[] {
  if (counts.length === 0) return [html("p", {}, "There is no finite value other than zero.")];
  const formats = new Map(zones);
  const left = Math.max(48, ...[...formats.keys()].map((format) => 8 * format.length + 10));
  const { low, high } = axisFor([lowest, lowest + counts.length - 1], [...formats.values()]);
  const x = linear(low, high, left, width - 20);
  const total = counts.reduce((sum, count) => sum + count);
  const tallest = Math.max(...counts);
  const base = TOP + barsHeight;

  const grid = [0.5, 1].flatMap((part) => [
    line(left, base - part * barsHeight, x(high), base - part * barsHeight),
    label(left - 6, base - part * barsHeight + 4, percent((part * tallest) / total), "end"),
  ]);
  const axis = ticks(low, high, width - left, 64).flatMap((octave) => [
    line(x(octave), TOP, x(octave), base + 4),
    powerLabel(x(octave), base + 19, octave),
    label(x(octave), base + 33, figure(2 ** octave), "middle", "faint"),
  ]);
  const bars = counts.flatMap((count, index) => {
    if (count === 0) return [];
    const octave = lowest + index;
    const height = Math.max((count / tallest) * barsHeight, 1.5);
    const across = x(octave) - x(octave - 1);
    const tip = `2^${octave - 1} to 2^${octave}: ${grouped(count)} (${percent(count / total)})`;
    const gap = across > 4 ? 1 : 0;
    return box(x(octave - 1), base - height, Math.max(across - gap, 1), height, "bar", tip);
  });
  const rows = [...formats].flatMap(([format, edges], row) => {
    const y = base + AXIS_HEIGHT + row * ROW_HEIGHT;
    const strips = zoneRanges(edges).map(({ name, from, to }) =>
      box(x(from), y, x(to) - x(from), ROW_HEIGHT - 6, `zone ${name}`, `${format}: ${name}`),
    );
    return [label(left - 6, y + 12, format, "end", "strong"), ...strips];
  });
  const description = `Histogram of magnitudes from 2^${lowest - 1} to 2^${lowest + counts.length - 1}, above each format's zones`;
  const chart = picture(width, base + AXIS_HEIGHT + formats.size * ROW_HEIGHT, description, [
    ...grid,
    ...axis,
    ...bars,
    line(left, base, x(high), base, "axis"),
    ...rows,
  ]);
  return formats.size > 0 ? [chart, zoneLegend()] : [chart];
}
