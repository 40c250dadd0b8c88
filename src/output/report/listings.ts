/** The tables of a scan's report. */

import { poolCasts } from "../../measure/pooling.js";
import type { CastStats } from "../../measure/stats.js";
import { castLabel } from "../../numerics/casts.js";
import type { Assessed } from "../../report/assemble.js";
import type { Assessment } from "../../report/assessment.js";
import type { Report, Tensor } from "../../report/schema.js";
import { greatest, sumOf } from "../../support/collections.js";
import { foldByName } from "../../support/fold-names.js";
import { briefCount, countAndShare, digits, figure, grouped, percent, quoted, valueAt } from "../../support/text.js";
import type { Style } from "../terminal/layout.js";
import { type Cell, type Listing, type Table, withColumns } from "../view.js";
import { type StepSummary, stepWindowText } from "./charted.js";
import { windowBars } from "./drawings.js";
import { type FormatRow, formatNotes, statusOf } from "./evidence.js";
import { TONES } from "./wording/answer.js";
import { labeller, withStep } from "./wording/summary.js";

const FULL_HEADINGS = ["Verdict", "Overflow", "Underflow", "Subnormal flush", "L2 error", "Mean error", "Max error"];
const BRIEF_HEADINGS = ["Verdict", "Overflow", "Underflow", "Subnormal", "L2 error", "Mean", "Max"];
/** An error's bar runs over this many octaves, up to an error of 1. */
const BAR_OCTAVES = 16;
const MOST_STEPS = 12;

type CountText = (count: number, whole: number) => string;

function briefCountAndShare(count: number, whole: number): string {
  return count === 0 ? "0" : `${briefCount(count)} (${percent(count / whole)})`;
}

function shareAlone(count: number, whole: number): string {
  return count === 0 ? "0" : percent(count / whole);
}

/** From the verdict to the L2 error. */
function figureCells(stats: CastStats, nonzero: number, countText: CountText): Cell[] {
  const { verdict, overflow, underflow, subnormal, error } = stats;
  const counts = [overflow, underflow, subnormal].map((count) => countText(count, nonzero));
  return [{ text: verdict, tone: TONES[verdict] }, ...counts, figure(error?.l2)];
}

function labelCell({ label, cast, rescaled }: FormatRow, rows: FormatRow[], { advice }: Report): Cell {
  const isAtBestScale = rescaled !== undefined || !rows.some((row) => row.cast === cast && row.rescaled);
  return { text: label, isAdvised: rows.length > 1 && cast.id === advice.recommended?.cast && isAtBestScale };
}

export function formatsListing({ report, assessment }: Assessed, rows: FormatRow[]): Listing {
  const version = (headings: string[], countText: CountText): Table => ({
    headings: ["Format", ...headings],
    rows: rows.map((row) => {
      const { stats, nonzero } = row;
      const errors = [figure(stats.error?.mean), figure(stats.error?.max)];
      return [labelCell(row, rows, report), ...figureCells(stats, nonzero, countText), ...errors];
    }),
  });
  // Counts in the billions get fewer digits, so that it stays one table. Then the mean goes, which decides least.
  const briefer = [countAndShare, briefCountAndShare, shareAlone].map((text) => version(BRIEF_HEADINGS, text));
  briefer.push(withColumns(briefer[2], (_, column) => column !== BRIEF_HEADINGS.length - 1));
  const notes = rows.length > 0 ? formatNotes(rows, assessment) : [];
  return { ...version(FULL_HEADINGS, countAndShare), briefer, notes };
}

function errorBar(error: number, budget: number): Cell {
  const placeOf = (value: number): number =>
    value === 0 ? 0 : Math.min(Math.max(1 + Math.log2(value) / BAR_OCTAVES, 1 / BAR_OCTAVES), 1);
  const meter = { error: placeOf(error), limit: placeOf(budget) };
  return { text: "■".repeat(Math.round(meter.error * BAR_OCTAVES)), meter };
}

/** It is for comparing scaled casts, and for choosing when nothing qualifies. Otherwise it has no rows. */
export function rankingListing({ report, assessment }: Assessed, all: FormatRow[]): Listing {
  const { casts, scores, obstacle, budget } = assessment;
  const undecided = !scores.some(({ qualifies }) => qualifies) && obstacle !== "non-finite";
  const ranked = all
    .filter(({ superseded }) => !superseded)
    .sort((left, right) => left.worstError - right.worstError || left.bitsPerValue - right.bitsPerValue);
  const helps = (undecided || casts.some(({ scaling }) => scaling)) && ranked.some((row) => row.worstError < Infinity);
  const rows = (casts.length > 1 && helps ? ranked : []).map((row) => [
    labelCell(row, all, report),
    digits(row.bitsPerValue, 3),
    figure(row.stats.error?.l2),
    figure(row.worstError),
    errorBar(row.worstError, budget),
  ]);
  const headings = ["Format", "Bits per value", "L2 error", "Worst tensor", "(log scale)"];
  return { title: "Error against bits, lowest error first", headings, rows };
}

/** An even sample, with the step that is hardest on a scaler and the first that is not finite. */
function someSteps(steps: StepSummary[]): StepSummary[] {
  if (steps.length <= MOST_STEPS) return steps;
  const narrowest = greatest(steps, ({ log2Min, log2Max }) => (log2Min ?? -Infinity) - (log2Max ?? 0));
  const broken = steps.find(({ nonFinite }) => nonFinite > 0);
  const every = Math.ceil(steps.length / (MOST_STEPS - 3));
  return steps.filter((step, index) => index % every === 0 || [narrowest, broken, steps.at(-1)].includes(step));
}

export function stepsListing({ advice: { steps = [] } }: Report, all: boolean, style?: Style): Listing {
  const shown = all ? steps : someSteps(steps);
  const bars = style && windowBars(steps, style);
  const anyBroke = steps.some(({ nonFinite }) => nonFinite > 0);
  const rows = (steps.length > 1 ? shown : []).map((step) => [
    grouped(step.step),
    stepWindowText(step),
    bars?.barOf(step) ?? "",
    figure(step.maxAbs),
    anyBroke ? briefCount(step.nonFinite) : "",
  ]);
  const headings = ["Step", "FP16's window", bars?.legend ?? "", "Largest", "NaN or Inf"];
  return { headings, rows, rest: steps.length - shown.length };
}

/** Where to look, in the first of the tensors that overflows. */
export function firstOverflowSentence(tensors: readonly Tensor[], id: string): string[] {
  const tensor = tensors.find(({ casts }) => !casts[id].error);
  const first = tensor?.casts[id].firstOverflow;
  return first ? [`The first ${castLabel(id)} overflow in ${quoted(tensor.name)} is ${valueAt(first)}.`] : [];
}

/** A column of counts that are all zero would take the room that long names need. */
function tensorTable(rows: Cell[][]): Table {
  const headings = ["Tensor", ...BRIEF_HEADINGS.slice(0, 5)];
  return withColumns({ headings, rows }, (text, column) => text !== "0" || column < 2 || column > 4);
}

export function everyTensor(assessment: Assessment, id: string): Listing {
  const { listed: tensors } = assessment;
  const labelOf = labeller(tensors);
  const rows = tensors.map((tensor) => {
    const stats = tensor.casts[id];
    const cells = figureCells(stats, tensor.nonzero, countAndShare);
    const status = statusOf(tensor, stats.verdict, assessment);
    if (status !== stats.verdict) cells[0] = status;
    return [withStep(labelOf(tensor), tensor), ...cells];
  });
  return {
    title: `Every tensor in ${castLabel(id)}`,
    ...tensorTable(rows),
    remarks: firstOverflowSentence(tensors, id),
  };
}

/** Repeated layers and steps are folded. A group's error is its worst tensor's. */
export function worstTensors({ tensors }: Report, { label, cast, misfits }: FormatRow, most: number): Listing {
  const { id } = cast;
  // The table of formats has all the figures of a lone tensor.
  const groups = foldByName(tensors.length > 1 ? misfits : [], labeller(tensors), ({ casts }) => casts[id].verdict);
  const rows = groups.slice(0, most).map(({ label, items }) => {
    const { casts, nonzero } = poolCasts(items, [cast]);
    return [label, ...figureCells({ ...casts[id], error: items[0].casts[id].error }, nonzero, briefCountAndShare)];
  });
  return {
    title: `Worst tensors in ${label}`,
    ...tensorTable(rows),
    rest: sumOf(groups.slice(most), ({ items }) => items.length),
    remarks: firstOverflowSentence(misfits, id),
  };
}
