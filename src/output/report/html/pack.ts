/** From a report's tensors to the data of the page's table. */

import { stepPlaceKey } from "../../../inputs/matching.js";
import type { CastStats } from "../../../measure/stats.js";
import { castLabel } from "../../../numerics/casts.js";
import type { Assessed } from "../../../report/assemble.js";
import type { Assessment } from "../../../report/assessment.js";
import { recommendedLog2Scale } from "../../../report/loss-scale.js";
import type { Report, Tensor } from "../../../report/schema.js";
import { FEWEST_COUNTING_VALUES, followsLossScale, scaleOf } from "../../../report/selection.js";
import { groupBy } from "../../../support/collections.js";
import { counted, grouped, printable, shapeText, valueAt } from "../../../support/text.js";
import { type FormatRow, STATUSES, statusOf } from "../evidence.js";
import { TONES } from "../wording/answer.js";
import { labeller } from "../wording/summary.js";
import { tensorNoun } from "../wording/verdict.js";
import { zonesOf } from "../zones.js";
import {
  COUNTS,
  type Kind,
  type PackedHistogram,
  type PageData,
  type PageTensor,
  type Result,
  type Status,
} from "./page-data.js";

const ITEMS_A_LINE = 256;

type Format = Pick<FormatRow, "label" | "cast" | "rescaled">;

/** Inside a script element only `<` can end the data early. */
export function scriptJson(value: unknown): string {
  return JSON.stringify(value).replaceAll("<", "\\u003c");
}

function* dataElement(id: string, items: unknown[]): Generator<string> {
  yield `<script type="application/json" id="${id}">[`;
  for (let start = 0; start < items.length; start += ITEMS_A_LINE)
    yield `${start > 0 ? ",\n" : ""}${scriptJson(items.slice(start, start + ITEMS_A_LINE)).slice(1, -1)}`;
  yield "]</script>\n";
}

/** The keys, and then each tensor's values, which with 140,000 tensors the keys would outweigh. The last may be absent. */
function packed(tensors: Tensor[], recordOf: (tensor: Tensor) => object): unknown[][] {
  const rows = tensors.map((tensor) => Object.values(recordOf(tensor)));
  for (const row of rows) if (row.at(-1) === undefined) row.pop();
  return [Object.keys(recordOf(tensors[0])), ...rows];
}

export function packedHistogram(histogram: Record<string, number>): PackedHistogram {
  const octaves = Object.keys(histogram).map(Number);
  if (octaves.length === 0) return [0];
  const result: PackedHistogram = [Math.min(...octaves)];
  for (let octave = result[0], last = Math.max(...octaves); octave <= last; octave++)
    result.push(histogram[octave] ?? 0);
  return result;
}

/** The page shows two digits, or a whole number of five. */
function brief(value: number): number {
  return Math.min(Number(value.toPrecision(5)), Number.MAX_VALUE);
}

/** That which failed the gate, or else that which the headline is about. */
function firstFormat(report: Report, rows: FormatRow[]): number {
  const failed = report.gate?.violations.find(({ cast }) => cast !== null)?.cast;
  const places = [
    rows.findIndex(({ cast, rescaled }) => cast.id === failed && !rescaled),
    rows.findIndex(({ cast }) => cast.id === report.advice.recommended?.cast),
    rows.findIndex(({ misfits }) => misfits.length > 0),
  ];
  return places.find((place) => place >= 0) ?? 0;
}

function statusesOf({ recordings }: Report): Status[] {
  const small = recordings ? `a result of under ${grouped(FEWEST_COUNTING_VALUES)} values, or ` : "";
  const excuses: Partial<Record<(typeof STATUSES)[number], string>> = {
    "kept wide": "the run keeps it in float32, so it is not judged",
    skipped: "a GradScaler skipped its step, so it is not judged",
    harmless: "it is inside a GELU, whose tanh absorbs an overflow, so it is not judged",
    noise: `${small}a gradient that is only rounding noise, which counts for overflow alone`,
  };
  const tones: Partial<Record<string, string>> = TONES;
  return STATUSES.map((name) => ({
    name,
    tone: excuses[name] ? "aside" : (tones[name] ?? "bad"),
    excuse: excuses[name],
  }));
}

/** The table shows roles, so a name needs its file only where another of the same role has it too. */
function labellerByRole(tensors: readonly Tensor[]): (tensor: Tensor) => string {
  const byRole = [...groupBy(tensors, ({ role }) => role)];
  const labellers = Object.fromEntries(byRole.map(([role, alike]) => [role, labeller(alike)]));
  return (tensor) => labellers[tensor.role](tensor);
}

function statsIn({ cast, rescaled }: Format, tensor: Tensor): CastStats {
  return rescaled?.get(tensor) ?? tensor.casts[cast.id];
}

/** "2 NaN, the first at [0, 3], and 1 Inf, at [5, 0]" */
function nonFiniteText({ nan, inf, firstNan, firstInf }: Tensor): string {
  const amount = (count: number, name: string, index: number[] = []): string[] => {
    const place = index.length > 0 ? `, ${count > 1 ? "the first " : ""}at [${index.join(", ")}]` : "";
    return count > 0 ? [`${grouped(count)} ${name}${place}`] : [];
  };
  return [...amount(nan, "NaN", firstNan), ...amount(inf, "Inf", firstInf)].join(", and ");
}

function resultOf(tensor: Tensor, stats: CastStats, assessment: Assessment): Result {
  const { verdict, overflow, underflow, subnormal, error } = stats;
  const statusIndex = STATUSES.indexOf(statusOf(tensor, verdict, assessment));
  const firstOverflow = stats.firstOverflow && !error ? valueAt(stats.firstOverflow) : undefined;
  return { statusIndex, overflow, underflow, subnormal, l2: error && brief(error.l2), firstOverflow };
}

function kindFinder({ report, assessment }: Assessed, formats: Format[]): (tensor: Tensor) => Kind {
  const violations = groupBy(report.gate?.violations ?? [], stepPlaceKey);
  const stateDecides = assessment.deciding.some(({ role }) => role === "optimizer-state");
  return (tensor) => {
    const { file, role, step, site, dtype, quantised, shape, count, masked } = tensor;
    const broken = (violations.size > 0 && violations.get(stepPlaceKey(tensor))) || [];
    const inFormat = (format: Format): Kind["formats"][number] => {
      const isRescaled = format.rescaled?.has(tensor);
      return {
        scale: isRescaled ? 2 ** recommendedLog2Scale(tensor, assessment) : scaleOf(tensor, assessment),
        estimated: tensor.estimated || statsIn(format, tensor) !== tensor.casts[format.cast.id],
        // The gate judges the figures as they were measured, and not those at an advised scale.
        fails: broken.some(({ cast }) => cast === null || (cast === format.cast.id && !isRescaled)),
      };
    };
    return {
      file: printable(file),
      role,
      step,
      site: site && printable(site),
      type: printable(quantised ? `decoded from ${quantised}` : dtype),
      decoded: Boolean(quantised),
      size: `shape ${shapeText(shape)}, ${counted(count, "value")}${masked ? ` and ${counted(masked, "mask value")}` : ""}`,
      leftOut: role === "optimizer-state" && !stateDecides,
      noise: assessment.overflowOnly.has(tensor) && followsLossScale(tensor, assessment) && tensor.nonzero > 0,
      formats: formats.map(inFormat),
    };
  };
}

/** The histograms and each format's results are lists of their own, which the script parses only when it must. */
export function* tensorData(assessed: Assessed, rows: FormatRow[]): Generator<string> {
  const { report, assessment } = assessed;
  const { tensors } = report;
  // A trial and a run that broke have no table of formats, but their results can still be listed.
  const formats: Format[] =
    rows.length > 0 ? rows : assessment.casts.map((cast) => ({ label: castLabel(cast.id), cast }));
  const labelOf = labellerByRole(tensors);
  const kindOf = kindFinder(assessed, formats);
  const kindIndexes = new Map<string, number>();
  const recordOf = (tensor: Tensor): PageTensor => {
    const { nonzero, nan, inf, minAbs, maxAbs, rms } = tensor;
    const kind = JSON.stringify(kindOf(tensor));
    const kindIndex = kindIndexes.get(kind) ?? kindIndexes.size;
    kindIndexes.set(kind, kindIndex);
    const sizes = { minAbs: brief(minAbs ?? 0), maxAbs: brief(maxAbs), rms: brief(rms) };
    const text = nan + inf > 0 ? nonFiniteText(tensor) : undefined;
    return { name: labelOf(tensor), kindIndex, nonzero, nonFinite: nan + inf, ...sizes, nonFiniteText: text };
  };
  yield* dataElement("tensor-rows", packed(tensors, recordOf));
  for (const [index, format] of formats.entries()) {
    const results = packed(tensors, (tensor) => resultOf(tensor, statsIn(format, tensor), assessment));
    yield* dataElement(`results-${index}`, results);
  }
  const histograms = tensors.map(({ histogram }) => packedHistogram(histogram));
  yield* dataElement("histograms", histograms);
  const data: PageData = {
    noun: tensorNoun(report),
    statuses: statusesOf(report),
    formats: formats.map(({ label, cast }) => ({
      label,
      name: castLabel(cast.name),
      // A scaled cast's range moves with each block.
      zones: cast.scaling ? undefined : zonesOf(cast, 1),
    })),
    firstFormat: firstFormat(report, rows),
    countsInUse: COUNTS.filter((count) =>
      formats.some((format) => tensors.some((one) => statsIn(format, one)[count] > 0)),
    ),
    kinds: [...kindIndexes.keys()].map((kind) => JSON.parse(kind)),
  };
  yield `<script type="application/json" id="data">${scriptJson(data)}</script>\n`;
}
