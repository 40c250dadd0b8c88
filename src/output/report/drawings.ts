/** A report's charts in the terminal. */

import type { Assessed } from "../../report/assemble.js";
import type { Assessment } from "../../report/assessment.js";
import { hasNonFinite } from "../../report/selection.js";
import { greatest } from "../../support/collections.js";
import { figure } from "../../support/text.js";
import { INDENT, type Style, wrapped } from "../terminal/layout.js";
import { forwardPassOf, magnitudesOf, type StepSummary } from "./charted.js";
import { axisFor, type Zones } from "./zones.js";

const BARS = " ▁▂▃▄▅▆▇█";
const ROWS = 4;
const MARKS = { underflow: "·", subnormal: "─", normal: "━", overflow: "!" };
const MOST_COLUMNS_PER_OCTAVE = 3;
/** Octaves shown beyond the ends of the steps' windows. */
const WINDOW_MARGIN = 3;
const FORWARD_OCTAVES = 24;

interface Axis {
  low: number;
  columns: number;
  octavesPerColumn: number;
}

/** Columns of text, each filled to its share of the rows. */
function barRows(shares: number[]): string[] {
  const eighths = shares.map((share) => Math.ceil(Math.fround(share) * ROWS * 8));
  return Array.from({ length: ROWS }, (_, row) =>
    eighths.map((height) => BARS[Math.min(Math.max(height - (ROWS - 1 - row) * 8, 0), 8)]).join(""),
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
  return barRows(heights.map((height) => height / tallest));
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

/** The magnitudes as bars over log2|x|, with each format's zones on the same axis. */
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

/** Each step's window of loss scales, on an axis that they all share. */
export function windowBars(steps: StepSummary[], style: Style): { legend: string; barOf(step: StepSummary): string } {
  const ends = steps.flatMap(({ log2Min, log2Max }) => [log2Min, log2Max]).filter((end) => end !== null);
  const low = greatest(ends, (end) => -end) - WINDOW_MARGIN;
  const octaves = greatest(ends, (end) => end) + WINDOW_MARGIN + 1 - low;
  const columns = Math.min(octaves * 2, Math.max(style.width - 52, 8));
  const columnOf = (log2Scale: number): number => Math.round(((log2Scale - low) / octaves) * columns);
  const barOf = ({ log2Min, log2Max }: StepSummary): string => {
    if (log2Min === null || log2Max === null) return "";
    const end = columnOf(log2Max + 1);
    const start = Math.min(columnOf(log2Min), end);
    const { yellow, green, red } = style.paint;
    return yellow("·".repeat(start)) + green("━".repeat(end - start)) + red("!".repeat(columns - end));
  };
  const legend = "· too low  ! overflow";
  return { legend: columns < legend.length ? "" : legend, barOf };
}

export function forwardLines(assessment: Assessment, style: Style): string[] {
  const pass = forwardPassOf(assessment);
  if (!pass) return [];
  const { step, results, cast, mark } = pass;
  const limit = Math.log2(cast.format.max);
  const largest = greatest(results, ({ maxAbs }) => maxAbs).maxAbs;
  // The top of the chart is the format's limit, unless that is too far off to leave the values any height.
  const reachesLimit = limit < Math.log2(largest) + FORWARD_OCTAVES;
  const top = reachesLimit ? limit : Math.ceil(Math.log2(largest || 1));
  const bottom = top - FORWARD_OCTAVES;
  const margin = 7;
  const columns = Math.min(results.length, style.width - INDENT.length - margin);
  const columnOf = (index: number): number => Math.floor((index * columns) / results.length);
  const amaxes = new Array<number>(columns).fill(-Infinity);
  for (const [index, tensor] of results.entries()) {
    const octave = hasNonFinite(tensor) ? Infinity : Math.log2(tensor.maxAbs);
    amaxes[columnOf(index)] = Math.max(amaxes[columnOf(index)], octave);
  }
  const bars = barRows(amaxes.map((amax) => Math.min(Math.max((amax - bottom) / FORWARD_OCTAVES, 0.01), 1)));
  const row = (label: string, text: string): string => `${INDENT}${label.padEnd(margin)}${text}`.trimEnd();
  const ceiling = amaxes.map((amax) => (amax > limit ? style.paint.red("!") : "─")).join("");
  const when = step === undefined ? "" : `, at step ${step}`;
  return [
    ...wrapped(`The largest forward value along the model${when} (log scale)`, style.width),
    row(figure(2 ** top), reachesLimit ? ceiling : ""),
    ...bars.map((text, index) => row(index === ROWS - 1 ? figure(2 ** bottom) : "", text)),
    row("", `${" ".repeat(columnOf(mark.place))}^`),
    ...wrapped(mark.caption, style.width, INDENT + " ".repeat(margin)),
  ];
}
