/** The columns of the table of tensors. A row stands for one tensor, or for several that were folded together. */
import { greatest, sumOf } from "../../support/collections.js";
import { figure, grouped } from "../../support/text.js";
import { countText } from "../report/html/count-text.js";
import type { Count, PageData, Status } from "../report/html/page-data.js";
import { html } from "./dom.js";
import type { Tensor } from "./tensors.js";

export interface Column {
  heading: string;
  /** Its 0 is a number like any other, and not "none". */
  isOrdinal?: boolean;
  /** It tells what a cast does, which says little of a tensor that is not judged. */
  isOfCast?: boolean;
  /** What it is sorted by. */
  key(tensors: Tensor[], view: number): number;
  cell(tensors: Tensor[], view: number): string | Node;
}

export function statusLabel(status: Status, isLeftOut = false): HTMLElement {
  const { name, excuse, nonFinite } = status;
  const tone = nonFinite ? "overflow" : name;
  return html("span", { class: `verdict ${excuse || isLeftOut ? "aside" : tone}` }, name);
}

export function verdictColumn({ statuses }: PageData): Column {
  // Inf and NaN rank alike, so that the first of them, which caused the rest, stays first.
  const highest = statuses.findIndex(({ nonFinite }) => nonFinite);
  return {
    heading: "Verdict",
    key([{ result, kind }], view) {
      const rank = Math.min(result.status, highest);
      if (kind.failsIn.includes(view)) return rank + statuses.length;
      return kind.leftOut ? rank - statuses.length : rank;
    },
    cell: ([{ result, kind }]) => statusLabel(statuses[result.status], kind.leftOut),
  };
}

function stepColumn(all: number): Column {
  return {
    heading: "Step",
    isOrdinal: true,
    key: ([{ kind }]) => kind.step ?? -1,
    cell(tensors) {
      const steps = [...new Set(tensors.flatMap(({ kind }) => kind.step ?? []))];
      if (steps.length <= 2) return steps.sort((left, right) => left - right).join(", ");
      return steps.length === all ? `all ${grouped(all)}` : `${grouped(steps.length)} of ${grouped(all)}`;
    },
  };
}

const NON_FINITE: Column = {
  heading: "NaN or Inf",
  key: (tensors) => sumOf(tensors, ({ nonFinite }) => nonFinite),
  cell: (tensors, view) => grouped(NON_FINITE.key(tensors, view)),
};

/** Where nothing is left but NaN or Inf, a 0 would look like health. */
function finiteColumn(heading: string, key: Column["key"]): Column {
  const isLost = ({ nonzero, nonFinite }: Tensor): boolean => nonzero === 0 && nonFinite > 0;
  return { heading, key, cell: (tensors, view) => (tensors.every(isLost) ? "–" : figure(key(tensors, view))) };
}

/** A count of none, and the error of an exact cast or of one that overflows, are known for certain. */
function castColumn(column: Column): Column {
  return {
    ...column,
    isOfCast: true,
    cell(tensors, view) {
      const key = column.key(tensors, view);
      const isEstimate = key > 0 && key < Infinity && tensors.some(({ kind }) => kind.estimatedIn.includes(view));
      return `${isEstimate ? "≈ " : ""}${column.cell(tensors, view)}`;
    },
  };
}

function countColumn(field: Count): Column {
  const count = (tensors: Tensor[]): number => sumOf(tensors, ({ result }) => result[field]);
  const whole = (tensors: Tensor[]): number => sumOf(tensors, ({ nonzero }) => nonzero);
  return {
    heading: field[0].toUpperCase() + field.slice(1),
    key: (tensors) => count(tensors) / (whole(tensors) || 1),
    cell: (tensors) => countText(count(tensors), whole(tensors)),
  };
}

function worstError(tensors: Tensor[]): number {
  return tensors.reduce((worst, { result }) => Math.max(worst, result.l2 ?? Infinity), 0);
}

/** Those after the verdict. A column of zeros would take the room that long names need. */
export function figureColumns({ kinds, countsInUse }: PageData, all: Tensor[]): Column[] {
  const columns: Column[] = [];
  const steps = new Set(kinds.flatMap(({ step }) => step ?? [])).size;
  if (steps > 1) columns.push(stepColumn(steps));
  if (all.some(({ nonFinite }) => nonFinite > 0)) columns.push(NON_FINITE);
  return [
    ...columns,
    ...[...countsInUse.map(countColumn), finiteColumn("L2 error", worstError)].map(castColumn),
    finiteColumn("Largest", (tensors) => greatest(tensors, ({ maxAbs }) => maxAbs).maxAbs),
  ];
}
