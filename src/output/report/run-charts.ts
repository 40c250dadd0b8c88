/** A run in the terminal: the window over its steps, and the largest forward value along the model. */

import type { Report, Tensor } from "../../report/schema.js";
import { hasNonFinite } from "../../report/selection.js";
import { greatest } from "../../support/collections.js";
import { briefCount, counted, figure, grouped } from "../../support/text.js";
import { INDENT, type Style, table, wrapped } from "../terminal/layout.js";
import { type ForwardPass, markOf } from "./forward-pass.js";
import { barRows } from "./histogram.js";
import { type StepSummary, someSteps, stepWindowText } from "./steps.js";

/** Octaves shown beyond the windows' ends. */
const MARGIN = 3;
const FORWARD_ROWS = 4;

export function stepLines({ advice }: Report, style: Style): string[] {
  const all = advice.steps ?? [];
  if (all.length < 2) return [];
  const steps = style.all ? all : someSteps(all);
  const ends = all.flatMap(({ log2Min, log2Max }) => (log2Min === null || log2Max === null ? [] : [log2Min, log2Max]));
  const low = ends.reduce((least, end) => Math.min(least, end), Infinity) - MARGIN;
  const octaves = ends.reduce((most, end) => Math.max(most, end), -Infinity) + MARGIN + 1 - low;
  const columns = Math.min(octaves * 2, Math.max(style.width - 52, 8));
  const bar = ({ log2Min, log2Max }: StepSummary): string => {
    if (log2Min === null || log2Max === null) return "";
    const columnOf = (k: number): number => Math.round(((k - low) / octaves) * columns);
    const end = columnOf(log2Max + 1);
    const start = Math.min(columnOf(log2Min), end);
    const { yellow, green, red } = style.paint;
    return yellow("·".repeat(start)) + green("━".repeat(end - start)) + red("!".repeat(columns - end));
  };
  const chart: [string, (step: StepSummary) => string][] = [["Step", ({ step }) => grouped(step)]];
  if (ends.length > 0)
    chart.push(["FP16's window", stepWindowText], ["· too low  ! overflow".slice(0, columns < 21 ? 0 : 21), bar]);
  chart.push(["Largest", ({ maxAbs }) => figure(maxAbs)]);
  if (all.some(({ nonFinite }) => nonFinite > 0)) chart.push(["NaN or Inf", ({ nonFinite }) => briefCount(nonFinite)]);
  const lines = table(
    chart.map(([heading]) => heading),
    steps.map((step) => chart.map(([, cell]) => cell(step))),
    style,
  );
  return steps.length < all.length
    ? [...lines, `${INDENT}${steps.length} of ${counted(all.length, "step")}; --all lists every one.`]
    : lines;
}

export function forwardLines(pass: ForwardPass, style: Style): string[] {
  const { step, results, cast } = pass;
  const limit = Math.log2(cast.format.max);
  const largest = greatest(results, ({ maxAbs }) => maxAbs);
  const octaveOf = (tensor: Tensor): number => (hasNonFinite(tensor) ? Infinity : Math.log2(tensor.maxAbs));
  // The top of the chart is the format's limit, unless that is too far off to leave the values any height.
  const reachesLimit = limit < Math.log2(largest.maxAbs) + 24;
  const top = reachesLimit ? limit : Math.ceil(Math.log2(largest.maxAbs || 1));
  const bottom = top - 24;
  const margin = 7;
  const columns = Math.min(results.length, style.width - INDENT.length - margin);
  const columnOf = (index: number): number => Math.floor((index * columns) / results.length);
  const amaxes = new Array<number>(columns).fill(-Infinity);
  results.forEach((tensor, index) => {
    amaxes[columnOf(index)] = Math.max(amaxes[columnOf(index)], octaveOf(tensor));
  });
  const bars = barRows(
    amaxes.map((amax) => Math.min(Math.max((amax - bottom) / (top - bottom), 0.01), 1)),
    FORWARD_ROWS,
  );
  const row = (label: string, text: string): string => `${INDENT}${label.padEnd(margin)}${text}`.trimEnd();
  const ceiling = amaxes.map((amax) => (amax > limit ? style.paint.red("!") : "─")).join("");
  const { place, caption } = markOf(pass);
  return [
    ...wrapped(
      `The largest forward value along the model${step === undefined ? "" : `, at step ${step}`} (log scale)`,
      style.width,
    ),
    row(figure(2 ** top), reachesLimit ? ceiling : ""),
    ...bars.map((text, index) => row(index === FORWARD_ROWS - 1 ? figure(2 ** bottom) : "", text)),
    row("", `${" ".repeat(columnOf(place))}^`),
    ...wrapped(caption, style.width, INDENT + " ".repeat(margin)),
  ];
}
