/** The columns of the table of tensors. A row stands for one tensor, or for several that were folded together. */
import { greatest, sumOf } from "../../support/collections.js";
import { briefCount, figure, grouped, percent } from "../../support/text.js";
import type { Count, Status } from "../report/html/page-data.js";
import { html } from "./dom.js";
import { data, format, resultOf, statusOf, type Tensor, tensors } from "./tensors.js";

interface Column {
  heading: string;
  /** Its 0 is a number like any other, and not "none". */
  isOrdinal?: boolean;
  /** It tells what a cast does, which says little of a tensor that is not judged. */
  isOfCast?: boolean;
  /** What it is sorted by. */
  key(items: Tensor[]): number;
  cell(items: Tensor[]): string | Node;
}

function stepsOf(kinds: { step?: number }[]): number[] {
  return [...new Set(kinds.flatMap(({ step }) => step ?? []))].sort((left, right) => left - right);
}

export const STEPS = stepsOf(data.kinds);

export function statusLabel({ name, tone }: Status, isLeftOut = false): HTMLElement {
  return html("span", { class: `verdict ${isLeftOut ? "aside" : tone}` }, name);
}

const VERDICT: Column = {
  heading: "Verdict",
  key([first]) {
    const { length } = data.statuses;
    // The last two, Inf and NaN, rank alike, so that the first of them, which caused the rest, stays first.
    const rank = Math.min(resultOf(first).statusIndex, length - 2);
    if (first.kind.formats[format].fails) return rank + length;
    return first.kind.leftOut ? rank - length : rank;
  },
  cell: ([first]) => statusLabel(statusOf(first), first.kind.leftOut),
};

const STEP: Column = {
  heading: "Step",
  isOrdinal: true,
  key: ([{ kind }]) => kind.step ?? -1,
  cell(items) {
    const steps = stepsOf(items.map(({ kind }) => kind));
    if (steps.length <= 2) return steps.join(", ");
    const all = grouped(STEPS.length);
    return steps.length === STEPS.length ? `all ${all}` : `${grouped(steps.length)} of ${all}`;
  },
};

const NON_FINITE: Column = {
  heading: "NaN or Inf",
  key: (items) => sumOf(items, ({ nonFinite }) => nonFinite),
  cell: (items) => grouped(NON_FINITE.key(items)),
};

/** Where nothing is left but NaN or Inf, a 0 would look like health. */
function worstColumn(heading: string, figureOf: (tensor: Tensor) => number): Column {
  const isLost = ({ nonzero, nonFinite }: Tensor): boolean => nonzero === 0 && nonFinite > 0;
  const key = (items: Tensor[]): number => figureOf(greatest(items, figureOf));
  return { heading, key, cell: (items) => (items.every(isLost) ? "–" : figure(key(items))) };
}

/** Counts in the millions get fewer digits, so that the table fits the page. */
function countColumn(field: Count): Column {
  const countOf = (items: Tensor[]): number => sumOf(items, (tensor) => resultOf(tensor)[field]);
  const key = (items: Tensor[]): number => countOf(items) / (sumOf(items, ({ nonzero }) => nonzero) || 1);
  const cell = (items: Tensor[]): string => {
    const count = countOf(items);
    return count === 0 ? "0" : `${count < 1e6 ? grouped(count) : briefCount(count)} (${percent(key(items))})`;
  };
  return { heading: field[0].toUpperCase() + field.slice(1), key, cell };
}

/** A count of none, and the error of an exact cast or of one that overflows, are known for certain. */
function castColumn({ heading, key, cell }: Column): Column {
  const isEstimate = (items: Tensor[]): boolean =>
    key(items) > 0 && key(items) < Infinity && items.some(({ kind }) => kind.formats[format].estimated);
  return { heading, key, isOfCast: true, cell: (items) => `${isEstimate(items) ? "≈ " : ""}${cell(items)}` };
}

/** A column of zeros would take the room that long names need. */
export const COLUMNS: Column[] = [
  VERDICT,
  ...(STEPS.length > 1 ? [STEP] : []),
  ...(tensors.some(({ nonFinite }) => nonFinite > 0) ? [NON_FINITE] : []),
  ...data.countsInUse.map(countColumn).map(castColumn),
  castColumn(worstColumn("L2 error", (tensor) => resultOf(tensor).l2 ?? Infinity)),
  worstColumn("Largest", ({ maxAbs }) => maxAbs),
];
