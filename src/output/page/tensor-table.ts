/** The table of tensors: folded, sorted and shown a page at a time, so that its size does not matter. */
import { oncePer, sumOf } from "../../support/collections.js";
import { type Folded, foldByName } from "../../support/fold-names.js";
import { counted, grouped, listed, scaleText } from "../../support/text.js";
import type { Kind } from "../report/html/page-data.js";
import { choices, remember } from "./choices.js";
import { COLUMNS } from "./columns.js";
import { button, find, fitTable, html, refill } from "./dom.js";
import { tensorDetail } from "./tensor-detail.js";
import { data, FAILS, failsGate, format, isJudged, NOISE, resultOf, type Tensor } from "./tensors.js";

type Row = Folded<Tensor>;

export const PAGE_LENGTH = 25;
const NAME = "Name";
const CELL_PADDING = 20;
/** A label can list thousands of scattered layers. */
const LONGEST_RANGES = /(\{[^}]{30}[^,}]*),[^}]*\}/g;

const table = find<HTMLTableElement>("#tensor-table");
const hasRoles = new Set(data.kinds.map(({ role }) => role)).size > 1;
/** In the report's order, and in the reader's. */
let rows: Row[] = [];
let ordered: Row[] = [];
let membersOf: (row: Row) => Row[];
let width = 0;

function rowsOf(tensors: Tensor[]): Row[] {
  return tensors.map((tensor) => ({ label: tensor.name, items: [tensor] }));
}

function keyOf({ name, kind }: Tensor): string {
  return JSON.stringify([name, kind.role, kind.step]);
}

/** Figures sort with the worst first, and names from A. Either way round, a figure that says nothing comes last. */
function sorted(unsorted: Row[]): Row[] {
  const { heading, reversed } = choices.sorting ?? {};
  const sign = reversed ? -1 : 1;
  if (heading === NAME) {
    const byName = new Intl.Collator("en", { numeric: true }).compare;
    return unsorted.toSorted((left, right) => sign * byName(left.items[0].name, right.items[0].name));
  }
  const column = COLUMNS.find((column) => column.heading === heading);
  if (!column) return unsorted;
  const counts = (tensor: Tensor): boolean => isJudged(tensor) && (tensor.nonzero > 0 || tensor.nonFinite === 0);
  return unsorted
    .map((row) => ({
      row,
      last: Number(Boolean(column.isOfCast) && !row.items.some(counts)),
      key: Math.min(column.key(row.items), Number.MAX_VALUE),
    }))
    .sort((left, right) => left.last - right.last || sign * (right.key - left.key))
    .map(({ row }) => row);
}

function sortRows(): void {
  ordered = sorted(rows);
  membersOf = oncePer(({ items }: Row) => sorted(rowsOf(items)));
}

/** Only tensors that are alike in verdict, role, noise and gate fold together, so that a row hides no exception. */
export function setRows(tensors: Tensor[], fold: boolean): void {
  const traitsOf = oncePer(({ role, noise, formats }: Kind) => `${role}${noise}${formats.map(({ fails }) => fails)}`);
  const likeness = (tensor: Tensor): string => resultOf(tensor).statusIndex + traitsOf(tensor.kind);
  rows = fold ? foldByName(tensors, ({ name }) => name, likeness) : rowsOf(tensors);
  sortRows();
}

/** A second click reverses the order, and a third goes back to the model's own. */
function headingCell(heading: string): HTMLElement {
  const sorting = choices.sorting?.heading === heading ? choices.sorting : undefined;
  const sorter = button({ id: `sort-${heading.replaceAll(" ", "-")}` }, [heading], () => {
    const next = sorting?.reversed ? undefined : { heading, reversed: sorting !== undefined };
    Object.assign(choices, { sorting: next, page: 0, unfolded: undefined });
    sortRows();
    drawTable();
  });
  const cell = html("th", { scope: "col" }, sorter, html("span", { class: "printed" }, heading));
  if (sorting) cell.ariaSort = sorting.reversed === (heading === NAME) ? "descending" : "ascending";
  return cell;
}

/** The chosen page of a list. `whole` says what all its rows are. */
function paged(
  list: Row[],
  key: "page" | "memberPage",
  whole: string,
): { shown: Row[]; buttons: Node[]; position: string } {
  if (choices[key] * PAGE_LENGTH >= list.length) choices[key] = 0;
  if (list.length <= PAGE_LENGTH) return { shown: list, buttons: [], position: whole };
  const start = choices[key] * PAGE_LENGTH;
  const end = Math.min(start + PAGE_LENGTH, list.length);
  // A button that was really disabled would drop the focus.
  const turner = (text: string, pages: number, isAtEnd: boolean): Node =>
    button({ id: key + text, "aria-disabled": String(isAtEnd) }, [text], () => {
      if (isAtEnd) return;
      choices[key] += pages;
      drawTable();
      if (key === "memberPage") table.querySelector(".unfolded")?.scrollIntoView({ block: "nearest" });
      else if (table.getBoundingClientRect().top < 0) table.scrollIntoView();
    });
  return {
    shown: list.slice(start, end),
    buttons: [turner("Previous", -1, start === 0), turner("Next", 1, end === list.length)],
    position: `${grouped(start + 1)} to ${grouped(end)} of ${whole}`,
  };
}

/** Brings what has opened into sight or, where it is too tall for that, the start of it. */
function drawAround(id: string): void {
  drawTable();
  const opener = find(`#${id}`);
  const line = opener.closest("tr");
  const opened = id.startsWith("t") ? line?.nextElementSibling : [...table.querySelectorAll(".member")].at(-1);
  if (opener.ariaExpanded === "true") opened?.scrollIntoView({ block: "nearest" });
  line?.scrollIntoView({ block: "nearest" });
  opener.focus({ preventScroll: true });
}

/** Opens a tensor that is in some row, wherever that is. */
export function openRow(tensor: Tensor): void {
  const placeIn = (list: Row[]): number => list.findIndex(({ items }) => items.includes(tensor));
  const row = ordered[placeIn(ordered)];
  choices.page = Math.floor(placeIn(ordered) / PAGE_LENGTH);
  if (row.items.length > 1) {
    choices.unfolded = keyOf(row.items[0]);
    choices.memberPage = Math.floor(placeIn(membersOf(row)) / PAGE_LENGTH);
  }
  choices.chosen = keyOf(tensor);
  drawAround(`t${tensor.index}`);
}

/** What all of a row's tensors share, where that is worth a look. */
function remarksOf({ items }: Row): string[] {
  const kinds = [...new Set(items.map(({ kind }) => kind))];
  const shared = (text: (kind: Kind) => string): string => (new Set(kinds.map(text)).size === 1 ? text(kinds[0]) : "");
  return [
    items.length > 1 ? counted(items.length, data.noun) : "",
    hasRoles ? shared(({ role, leftOut }) => (leftOut ? `${role}, left out` : role)) : "",
    shared(({ noise }) => (noise ? NOISE : "")),
    shared(({ site = "" }) => site),
    shared(({ type, decoded }) => (decoded ? type : "")),
    shared(({ formats }) => (formats[format].scale === 1 ? "" : `at ${scaleText(formats[format].scale)}`)),
  ].filter(Boolean);
}

/** Names the formats in which it does, unless that which is shown is one. */
function failure({ formats }: Kind): HTMLElement {
  const labels = data.formats.filter((_, index) => formats[index].fails).map(({ label }) => label);
  return html("small", { class: "failing" }, formats[format].fails ? FAILS : `${FAILS} in ${listed(labels)}`);
}

function wideLine(className: string, content: Node): HTMLElement {
  return html("tr", { class: className }, html("td", { colspan: COLUMNS.length + 1 }, content));
}

function memberLines(row: Row, saidAbove: string[]): HTMLElement[] {
  const { shown, buttons, position } = paged(membersOf(row), "memberPage", grouped(row.items.length));
  const lines = shown.flatMap((member) => linesOf(member, saidAbove));
  const pager = html("div", { class: "controls" }, ...buttons, html("span", { class: "note" }, position));
  return buttons.length > 0 ? [wideLine("member", pager), ...lines] : lines;
}

/** Only the name opens a row, so that its figures can be selected and copied. */
function linesOf(row: Row, saidAbove?: string[]): HTMLElement[] {
  const { label, items } = row;
  const [first] = items;
  const isFolded = items.length > 1;
  const choice = isFolded ? "unfolded" : "chosen";
  const isOpen = choices[choice] === keyOf(first);
  const id = `${isFolded ? "f" : "t"}${first.index}`;
  // A line may break after a part of a name.
  const parts = (isFolded ? label.replace(LONGEST_RANGES, "$1,…}") : label).split(/(?<=[./,])/, 200);
  const breakable = parts.flatMap((part) => [part, html("wbr")]);
  const opener = button({ id, class: "name", "aria-expanded": String(isOpen) }, breakable, () => {
    choices[choice] = isOpen ? undefined : keyOf(first);
    if (isFolded) choices.memberPage = 0;
    drawAround(id);
  });
  const remarks = remarksOf(row).filter((remark) => !saidAbove?.includes(remark));
  const name = html("th", { scope: "row" }, opener, html("small", {}, remarks.join(" · ")));
  if (failsGate(first.kind)) opener.after(failure(first.kind));
  const cells = COLUMNS.map(({ heading, cell, isOrdinal }) => {
    const content = cell(items);
    return html("td", { "data-heading": heading, class: content === "0" && !isOrdinal ? "nil" : "" }, content);
  });
  const line = html("tr", { class: saidAbove ? "member" : "" }, name, ...cells);
  if (!isOpen) return [line];
  if (!isFolded) return [line, wideLine("detail", tensorDetail(first, width - CELL_PADDING))];
  line.className = "unfolded";
  return [line, ...memberLines(row, remarks)];
}

export function drawTable(room: number = width): void {
  width = room;
  const count = sumOf(ordered, ({ items }) => items.length);
  let whole = count > 0 ? `${counted(count, data.noun)}.` : `No ${data.noun} matches.`;
  if (count > ordered.length)
    whole = `${counted(ordered.length, "row")}, for ${whole} A folded row has their summed counts and their worst error.`;
  const { shown, buttons, position } = paged(ordered, "page", whole);
  const headings = [NAME, ...COLUMNS.map(({ heading }) => heading)].map(headingCell);
  const lines = shown.flatMap((row) => linesOf(row));
  refill(table, [html("thead", {}, html("tr", {}, ...headings)), html("tbody", {}, ...lines)]);
  refill(find("#pager"), buttons);
  find("#position").textContent = position;
  fitTable(table);
  remember();
}
