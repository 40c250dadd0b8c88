/** The magnitudes as bars over log2|x|, with each format's zones on the same axis. */

import type { Assessed } from "../../report/assemble.js";
import { INDENT, type Style, wrapped } from "../terminal/layout.js";
import { magnitudesOf } from "./magnitudes.js";
import { axisFor, type Zones } from "./zones.js";

const BARS = " ▁▂▃▄▅▆▇█";
const ROWS = 4;
const MARKS = { underflow: "·", subnormal: "─", normal: "━", overflow: "!" };
const MOST_COLUMNS_PER_OCTAVE = 3;

interface Axis {
  low: number;
  columns: number;
  octavesPerColumn: number;
}

/** Columns of text, each filled to its share of `rows` lines. */
export function barRows(shares: number[], rows: number): string[] {
  const eighths = shares.map((share) => Math.ceil(Math.fround(share) * rows * 8));
  return Array.from({ length: rows }, (_, row) =>
    eighths.map((height) => BARS[Math.min(Math.max(height - (rows - 1 - row) * 8, 0), 8)]).join(""),
  );
}

function densityRows(histogram: Record<string, number>, { low, columns, octavesPerColumn }: Axis): string[] {
  const heights = new Array<number>(columns).fill(0);
  for (const [octave, count] of Object.entries(histogram)) {
    const [start, end] = [Number(octave) - 1 - low, Number(octave) - low].map((edge) => edge / octavesPerColumn);
    // An octave's count is shared among the columns that it overlaps, so that the bars show a density.
    for (let column = Math.floor(start + 1e-9); column < end - 1e-9; column++) {
      heights[column] += count * (Math.min(end, column + 1) - Math.max(start, column));
    }
  }
  const tallest = Math.max(...heights);
  return barRows(
    heights.map((height) => height / tallest),
    ROWS,
  );
}

function tickRow({ low, columns, octavesPerColumn }: Axis): string {
  const every = 2 ** Math.ceil(Math.log2(8 * octavesPerColumn));
  let row = "";
  for (let octave = Math.ceil(low / every) * every; ; octave += every) {
    const next = `${row.padEnd(Math.round((octave - low) / octavesPerColumn))}▏2^${octave}`;
    if (next.length > columns) return row;
    row = next;
  }
}

function zoneRow(zones: Zones, { low, columns, octavesPerColumn }: Axis, { paint }: Style): string {
  const columnOf = (edge: number): number =>
    Math.min(Math.max(Math.round((edge - low) / octavesPerColumn), 0), columns);
  const [subnormal, normal, overflow] = [zones.subnormal, zones.normal, zones.overflow].map(columnOf);
  return [
    paint.red(MARKS.underflow.repeat(subnormal)),
    paint.yellow(MARKS.subnormal.repeat(normal - subnormal)),
    paint.green(MARKS.normal.repeat(overflow - normal)),
    paint.red(MARKS.overflow.repeat(columns - overflow)),
  ].join("");
}

export function histogramLines(assessed: Assessed, style: Style): string[] {
  const magnitudes = magnitudesOf(assessed);
  if (!magnitudes) return [];
  const { histogram, zones } = magnitudes;
  const margin = Math.max(3, ...[...zones.keys()].map((label) => label.length)) + 2;
  const room = style.width - INDENT.length - margin;
  const { low, high } = axisFor(Object.keys(histogram).map(Number), [...zones.values()]);
  const span = high - low;
  const columns = span > room ? room : span * Math.min(Math.floor(room / span), MOST_COLUMNS_PER_OCTAVE);
  const axis = { low, columns, octavesPerColumn: span / columns };
  const row = (label: string, text: string): string => `${INDENT}${label.padEnd(margin)}${text}`.trimEnd();
  const legend = Object.entries(MARKS)
    .map(([zone, mark]) => `${mark} ${zone}`)
    .join("  ");
  return [
    ...densityRows(histogram, axis).map((bars) => row("", bars)),
    style.paint.dim(row("|x|", tickRow(axis))),
    ...[...zones].map(([label, edges]) => row(label, zoneRow(edges, axis, style))),
    ...(zones.size > 0 ? wrapped(legend, style.width, INDENT + " ".repeat(margin)).map(style.paint.dim) : []),
  ];
}
