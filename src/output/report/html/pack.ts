/** From a report's tensors to the rows of the page's table. */

import { stepPlaceKey } from "../../../inputs/matching.js";
import type { CastStats } from "../../../measure/stats.js";
import { castLabel } from "../../../numerics/casts.js";
import type { Assessment } from "../../../report/assessment.js";
import { recommendedLog2Scale } from "../../../report/loss-scale.js";
import { FEWEST_COUNTING_VALUES } from "../../../report/noise.js";
import type { Report, Tensor } from "../../../report/schema.js";
import { followsLossScale, scaleOf } from "../../../report/selection.js";
import { groupBy } from "../../../support/collections.js";
import { counted, grouped, printable, shapeText, valueAt } from "../../../support/text.js";
import { type FormatRow, STATUSES, statusOf } from "../evidence.js";
import type { ReportView } from "../view.js";
import { labeller } from "../wording/summary.js";
import { zonesOf } from "../zones.js";
import {
  type CastRow,
  COUNTS,
  type Kind,
  type PackedHistogram,
  type PageData,
  type Status,
  type TensorRow,
  unpackResult,
} from "./page-data.js";

type ViewSource = Pick<FormatRow, "label" | "cast" | "rescaled">;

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

/** The rows of the table of formats. A run that broke has none, but its results can still be listed. */
export function viewsOf({ rows, assessment }: ReportView): ViewSource[] {
  return rows.length > 0 ? rows : assessment.casts.map((cast) => ({ label: castLabel(cast.id), cast }));
}

/** That which failed the gate, or else that which the headline is about. */
export function firstView({ report, rows }: ReportView): number {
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
  return STATUSES.map((name) => ({
    name,
    excuse: excuses[name],
    nonFinite: name === "holds Inf" || name === "holds NaN",
  }));
}

/** The table shows roles, so a name needs its file only where another of the same role has it too. */
function labellerByRole(tensors: readonly Tensor[]): (tensor: Tensor) => string {
  const byRole = [...groupBy(tensors, ({ role }) => role)];
  const labellers = Object.fromEntries(byRole.map(([role, alike]) => [role, labeller(alike)]));
  return (tensor) => labellers[tensor.role](tensor);
}

/** The gate judges the figures as they were measured, and not those at an advised scale. */
function failingViews({ gate }: Report, views: ViewSource[]): (tensor: Tensor) => number[] {
  if (!gate || gate.passed) return () => [];
  const violations = groupBy(gate.violations, stepPlaceKey);
  return (tensor) => {
    const casts = violations.get(stepPlaceKey(tensor))?.map(({ cast }) => cast) ?? [];
    const fails = ({ cast, rescaled }: ViewSource): boolean =>
      casts.includes(null) || (casts.includes(cast.id) && !rescaled?.has(tensor));
    return views.flatMap((view, index) => (fails(view) ? index : []));
  };
}

function statsIn({ cast, rescaled }: ViewSource, tensor: Tensor): CastStats {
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

function castRow(tensor: Tensor, stats: CastStats, assessment: Assessment): CastRow {
  const { verdict, overflow, underflow, subnormal, error, firstOverflow } = stats;
  const status = STATUSES.indexOf(statusOf(tensor, verdict, assessment));
  if (firstOverflow && !error) return [status, overflow, underflow, subnormal, null, valueAt(firstOverflow)];
  return [status, overflow, underflow, subnormal, error && brief(error.l2)];
}

export function packTensors(
  view: ReportView,
): Omit<PageData, "charts"> & { tensors: TensorRow[]; results: CastRow[][] } {
  const { report, assessment } = view;
  const views = viewsOf(view);
  const labelOf = labellerByRole(report.tensors);
  const failsIn = failingViews(report, views);
  const stateDecides = assessment.deciding.some(({ role }) => role === "optimizer-state");
  const kindOf = (tensor: Tensor): Kind => {
    const { file, role, step, site, dtype, quantised, shape, count, masked } = tensor;
    const masks = masked ? ` and ${counted(masked, "mask value")}` : "";
    return {
      file: printable(file),
      role,
      step,
      site: site && printable(site),
      type: printable(quantised ? `decoded from ${quantised}` : dtype),
      decoded: quantised ? true : undefined,
      size: `shape ${shapeText(shape)}, ${counted(count, "value")}${masks}`,
      leftOut: (role === "optimizer-state" && !stateDecides) || undefined,
      noise:
        (assessment.overflowOnly.has(tensor) && followsLossScale(tensor, assessment) && tensor.nonzero > 0) ||
        undefined,
      estimatedIn: views.flatMap((source, index) =>
        tensor.estimated || statsIn(source, tensor) !== tensor.casts[source.cast.id] ? index : [],
      ),
      failsIn: failsIn(tensor),
      scales: views.map(({ rescaled }) =>
        rescaled?.has(tensor) ? 2 ** recommendedLog2Scale(tensor, assessment) : scaleOf(tensor, assessment),
      ),
    };
  };
  const kindPlaces = new Map<string, number>();
  const rowOf = (tensor: Tensor): TensorRow => {
    const { nonzero, nan, inf, minAbs, maxAbs, rms } = tensor;
    const kind = JSON.stringify(kindOf(tensor));
    const place = kindPlaces.get(kind) ?? kindPlaces.size;
    kindPlaces.set(kind, place);
    const row: TensorRow = [labelOf(tensor), place, nonzero, nan + inf, brief(minAbs ?? 0), brief(maxAbs), brief(rms)];
    if (nan + inf > 0) row.push(nonFiniteText(tensor));
    return row;
  };
  const tensors = report.tensors.map(rowOf);
  const kinds: Kind[] = [...kindPlaces.keys()].map((kind) => JSON.parse(kind));
  const results = views.map((source) =>
    report.tensors.map((tensor) => castRow(tensor, statsIn(source, tensor), assessment)),
  );
  return {
    results,
    countsInUse: COUNTS.filter((count) => results.some((rows) => rows.some((row) => unpackResult(row)[count] > 0))),
    statuses: statusesOf(report),
    views: views.map(({ label, cast }) => ({
      label,
      format: castLabel(cast.name),
      zones: cast.scaling ? null : zonesOf(cast, 1),
    })),
    kinds,
    tensors,
  };
}
