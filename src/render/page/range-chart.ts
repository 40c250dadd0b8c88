import { clipped, figure, grouped } from "../../support/text.js";
import type { PageCast } from "../html/page-data.js";
import { axisFor } from "../zones.js";
import { box, label, line, linear, picture, powerLabel, ticks, zoneLegend, zoneRanges } from "./chart.js";
import { html } from "./dom.js";
import type { Tensor } from "./tensors.js";

const LEFT = 48;
const TOP = 8;
const BOTTOM = 236;
const HEIGHT = 262;
const NARROWEST_COLUMN = 3;
const WIDEST_BAR = 10;

interface Column {
  first: Tensor;
  last: Tensor;
  /** The one that reaches highest, which a click chooses. */
  peak: Tensor;
  minAbs: number;
}

/** With more tensors than pixels, a column covers the range of several neighbours. */
function columnsOf(tensors: Tensor[], most: number): Column[] {
  const each = Math.ceil(tensors.length / most);
  const columns: Column[] = [];
  tensors.forEach((tensor, index) => {
    if (index % each === 0) columns.push({ first: tensor, last: tensor, peak: tensor, minAbs: Infinity });
    const column = columns[columns.length - 1];
    column.last = tensor;
    if (tensor.maxAbs > column.peak.maxAbs) column.peak = tensor;
    if (tensor.nonzero > 0) column.minAbs = Math.min(column.minAbs, tensor.minAbs);
  });
  return columns;
}

export function rangeChart(
  tensors: Tensor[],
  { zones, label: castLabel }: PageCast,
  width: number,
  choose: (tensor: Tensor) => void,
): Element[] {
  const right = width - 20;
  const columns = columnsOf(tensors, Math.floor((right - LEFT) / NARROWEST_COLUMN));
  const drawn = columns.filter(({ minAbs }) => minAbs < Infinity);
  if (drawn.length === 0) return [];
  const { low, high } = axisFor(
    drawn.flatMap(({ minAbs, peak }) => [Math.log2(minAbs), Math.log2(peak.maxAbs)]),
    zones ? [zones] : [],
  );
  const y = linear(low, high, BOTTOM, TOP);
  const pitch = (right - LEFT) / columns.length;
  const barWidth = Math.min(Math.max(pitch * 0.4, 2), WIDEST_BAR);

  const bands = (zones ? zoneRanges(zones) : []).map(({ name, from, to }) =>
    box(LEFT, y(to), right - LEFT, y(from) - y(to), `zone backdrop ${name}`),
  );
  const axis = ticks(low, high, BOTTOM - TOP, 30).flatMap((octave) => [
    line(LEFT - 4, y(octave), LEFT, y(octave), "axis"),
    powerLabel(LEFT - 7, y(octave) + 4, octave, "end"),
  ]);
  const bars = columns.flatMap(({ first, last, peak, minAbs }, index) => {
    if (minAbs === Infinity) return [];
    const centre = LEFT + (index + 0.5) * pitch;
    const top = y(Math.log2(peak.maxAbs));
    const tip = `${first === last ? first.name : `${first.name} to ${last.name}`}: ${figure(minAbs)} to ${figure(peak.maxAbs)}`;
    const bar = box(
      centre - barWidth / 2,
      top,
      barWidth,
      Math.max(y(Math.log2(minAbs)) - top, 2),
      "bar choosable",
      tip,
    );
    bar.addEventListener("click", () => choose(peak));
    return [bar, box(centre - barWidth * 0.9, y(Math.log2(peak.rms)) - 1, barWidth * 1.8, 2, "rms")];
  });
  // Each bar is named if there is room, and otherwise the two ends are.
  const room = Math.floor(pitch / 7.5);
  const names = columns.every(({ first }) => first.name.length <= room)
    ? columns.map(({ first }, index) => label(LEFT + (index + 0.5) * pitch, BOTTOM + 17, first.name))
    : [
        label(LEFT, BOTTOM + 17, clipped(tensors[0].name, width / 18), "start"),
        label(right, BOTTOM + 17, clipped(tensors[tensors.length - 1].name, width / 18), "end"),
      ];
  const description = `The range of each of ${grouped(tensors.length)} tensors against the limits of ${castLabel}`;
  const key = zones
    ? zoneLegend()
    : html("p", { class: "note" }, `${castLabel} moves its range with each scale, so it has no fixed limits to draw.`);
  return [picture(width, HEIGHT, description, [...bands, ...axis, ...bars, ...names]), key];
}
