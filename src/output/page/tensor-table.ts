/** The table of tensors: folded, sorted and shown a page at a time, so that its size does not matter. */
import { sumOf } from "../../support/collections.js";
import { type Folded, foldByName } from "../../support/fold-names.js";
import { counted, grouped, listed, scaleText } from "../../support/text.js";
import type { Kind, PageData } from "../report/html/page-data.js";
import { type Column, figureColumns, verdictColumn } from "./columns.js";
import { find, fitTable, html } from "./dom.js";
import type { TablePlace } from "./memory.js";
import { PAGE_LENGTH, Pager } from "./pager.js";
import { tensorDetail } from "./tensor-detail.js";
import { FAILS, failsGate, isJudged, NOISE, type Tensor } from "./tensors.js";

type Row = Folded<Tensor>;

/** Without a column, it is by name. */
interface Sorting {
  column?: Column;
  reversed: boolean;
}

const NAME = "Name";
const CELL_PADDING = 20;
/** A label can list thousands of scattered layers. */
const LONGEST_RANGES = /(\{[^}]{30}[^,}]*),[^}]*\}/g;

function rowsOf(tensors: Tensor[]): Row[] {
  return tensors.map((tensor) => ({ label: tensor.name, items: [tensor] }));
}

/** Only tensors that are alike in verdict, role, noise and gate fold together, so that a row hides no exception. */
function foldAlike(tensors: Tensor[]): Row[] {
  return foldByName(
    tensors,
    ({ name }) => name,
    ({ result, kind }) => `${result.status}${kind.role}${kind.noise}${kind.failsIn}`,
  );
}

function keyOf({ name, kind }: Tensor): string {
  return JSON.stringify([name, kind.role, kind.step]);
}

/** A line may break after a part of a name. */
function breakable(label: string): (string | Node)[] {
  return label.split(/(?<=[./,])/, 200).flatMap((part) => [part, html("wbr")]);
}

export class TensorTable {
  /** What the page has room for. */
  width = 0;
  private view = 0;
  /** In the report's order. */
  private rows: Row[] = [];
  private ordered: Row[] = [];
  private sorting?: Sorting;
  /** The folded row whose tensors are listed, and those in their order. */
  private unfolded?: { row: Row; members: Row[] };
  private chosen?: Tensor;
  private readonly columns: Column[];
  private readonly headings = new Map<Column | undefined, HTMLElement>();
  private readonly hasRoles: boolean;
  private readonly table = find<HTMLTableElement>("#tensor-table");
  private readonly pager = new Pager(() => {
    this.draw();
    if (this.table.getBoundingClientRect().top < 0) this.table.scrollIntoView();
  });
  private readonly entryPager = new Pager(() => {
    const focused = document.activeElement as HTMLElement;
    this.draw();
    focused.focus({ preventScroll: true });
    this.table.querySelector(".unfolded")?.scrollIntoView({ block: "nearest" });
  });

  constructor(
    private readonly data: PageData,
    tensors: Tensor[],
    private readonly noun: string,
    private readonly onDraw: () => void,
  ) {
    const verdict = verdictColumn(data);
    this.columns = [verdict, ...figureColumns(data, tensors)];
    this.hasRoles = new Set(data.kinds.map(({ role }) => role)).size > 1;
    this.sorting = { column: verdict, reversed: false };
    for (const column of [undefined, ...this.columns]) {
      const button = html("button", { type: "button" }, column?.heading ?? NAME);
      button.addEventListener("click", () => this.sortBy(column));
      this.headings.set(
        column,
        html("th", { scope: "col" }, button, html("span", { class: "printed" }, column?.heading ?? NAME)),
      );
    }
    this.table.tHead?.append(html("tr", {}, ...this.headings.values()));
    find("#pager").append(...this.pager.parts);
  }

  show(tensors: Tensor[], view: number, fold: boolean): void {
    this.view = view;
    this.rows = fold ? foldAlike(tensors) : rowsOf(tensors);
    this.order();
  }

  get place(): TablePlace {
    const { sorting, unfolded, chosen } = this;
    return {
      sorting: sorting && { heading: sorting.column?.heading ?? NAME, reversed: sorting.reversed },
      page: this.pager.page,
      unfolded: unfolded && keyOf(unfolded.row.items[0]),
      entryPage: this.entryPager.page,
      chosen: chosen && keyOf(chosen),
    };
  }

  /** As far as the rows that `show` was given still allow. */
  returnTo({ sorting, page, unfolded, entryPage, chosen }: TablePlace): void {
    const column = this.columns.find(({ heading }) => heading === sorting?.heading);
    if (!sorting || column || sorting.heading === NAME)
      this.sorting = sorting && { column, reversed: sorting.reversed };
    this.order();
    const row = unfolded && this.rows.find(({ items }) => items.length > 1 && keyOf(items[0]) === unfolded);
    if (row) this.unfold(row);
    if (chosen) this.chosen = this.rows.flatMap(({ items }) => items).find((tensor) => keyOf(tensor) === chosen);
    this.pager.page = page;
    this.entryPager.page = entryPage;
    this.draw();
  }

  /** A second click reverses the order, and a third goes back to the model's own. */
  private sortBy(column?: Column): void {
    const { sorting } = this;
    if (!sorting || sorting.column !== column) this.sorting = { column, reversed: false };
    else this.sorting = sorting.reversed ? undefined : { column, reversed: true };
    this.order();
  }

  /** Figures sort with the worst first, and names from A. Either way round, a figure that says nothing comes last. */
  private sorted(rows: Row[]): Row[] {
    if (!this.sorting) return rows;
    const { column, reversed } = this.sorting;
    const sign = reversed ? -1 : 1;
    if (!column) {
      const byName = new Intl.Collator("en", { numeric: true }).compare;
      return rows.toSorted((left, right) => sign * byName(left.items[0].name, right.items[0].name));
    }
    const counts = (tensor: Tensor): boolean =>
      isJudged(tensor, this.data) && (tensor.nonzero > 0 || tensor.nonFinite === 0);
    return rows
      .map((row) => ({
        row,
        last: Number(Boolean(column.isOfCast) && !row.items.some(counts)),
        key: Math.min(column.key(row.items, this.view), Number.MAX_VALUE),
      }))
      .sort((left, right) => left.last - right.last || sign * (right.key - left.key))
      .map(({ row }) => row);
  }

  private order(): void {
    for (const heading of this.headings.values()) heading.removeAttribute("aria-sort");
    if (this.sorting) {
      const { column, reversed } = this.sorting;
      const ascends = reversed === (column !== undefined);
      this.headings.get(column)?.setAttribute("aria-sort", ascends ? "ascending" : "descending");
    }
    this.ordered = this.sorted(this.rows);
    this.unfolded = undefined;
    this.pager.turnTo(0);
    this.draw();
  }

  private unfold(row: Row): Row[] {
    this.unfolded = { row, members: this.sorted(rowsOf(row.items)) };
    this.entryPager.turnTo(0);
    return this.unfolded.members;
  }

  /** Opens a tensor that `show` was given, wherever it is. */
  reveal(tensor: Tensor): void {
    const place = this.ordered.findIndex(({ items }) => items.includes(tensor));
    const row = this.ordered[place];
    this.pager.turnTo(place);
    if (row.items.length > 1) this.entryPager.turnTo(this.unfold(row).findIndex(({ items }) => items[0] === tensor));
    this.chosen = tensor;
    this.drawAround(`t${tensor.index}`);
  }

  private toggle(row: Row, id: string): void {
    const [first] = row.items;
    if (row.items.length === 1) this.chosen = this.chosen === first ? undefined : first;
    else if (this.unfolded?.row === row) this.unfolded = undefined;
    else this.unfold(row);
    this.drawAround(id);
  }

  /** Brings what has opened into sight or, where it is too tall for that, the start of it. */
  private drawAround(id: string): void {
    this.draw();
    const button = find(`#${id}`);
    const line = button.closest("tr");
    const opened = id.startsWith("t") ? line?.nextElementSibling : [...this.table.querySelectorAll(".member")].at(-1);
    if (button.ariaExpanded === "true") opened?.scrollIntoView({ block: "nearest" });
    line?.scrollIntoView({ block: "nearest" });
    button.focus({ preventScroll: true });
  }

  /** What all of a row's tensors share, where that is worth a look. */
  private remarks({ items }: Row): string[] {
    const kinds = [...new Set(items.map(({ kind }) => kind))];
    const shared = (text: (kind: Kind) => string | undefined): string | undefined =>
      kinds.every((kind) => text(kind) === text(kinds[0])) ? text(kinds[0]) : undefined;
    const remarks = [
      items.length > 1 ? counted(items.length, this.noun) : undefined,
      shared(({ role, leftOut }) => (this.hasRoles ? `${role}${leftOut ? ", left out" : ""}` : undefined)),
      shared(({ noise }) => noise && NOISE),
      shared(({ site }) => site),
      shared(({ type, decoded }) => (decoded ? type : undefined)),
      shared(({ scales }) => (scales[this.view] === 1 ? undefined : `at ${scaleText(scales[this.view])}`)),
    ];
    return remarks.flatMap((remark) => remark ?? []);
  }

  /** Names the formats in which it does, unless that which is shown is one. */
  private failure({ failsIn }: Kind): HTMLElement {
    const labels = failsIn.map((view) => this.data.views[view].label);
    return html("small", { class: "failing" }, failsIn.includes(this.view) ? FAILS : `${FAILS} in ${listed(labels)}`);
  }

  private wideLine(className: string, ...content: Node[]): HTMLElement {
    return html("tr", { class: className }, html("td", { colspan: this.columns.length + 1 }, ...content));
  }

  /** Only the name opens a row, so that its figures can be selected and copied. */
  private linesOf(row: Row, saidAbove?: string[]): HTMLElement[] {
    const { label, items } = row;
    const isFolded = items.length > 1;
    const isOpen = isFolded ? row === this.unfolded?.row : items[0] === this.chosen;
    const id = `${isFolded ? "f" : "t"}${items[0].index}`;
    const attributes = { id, type: "button", class: "name", "aria-expanded": String(isOpen) };
    const button = html("button", attributes, ...breakable(isFolded ? label.replace(LONGEST_RANGES, "$1,…}") : label));
    button.addEventListener("click", () => this.toggle(row, id));
    const cells = this.columns.map(({ heading, cell, isOrdinal }) => {
      const content = cell(items, this.view);
      const isNil = content === "0" && !isOrdinal;
      return html("td", { "data-heading": heading, class: isNil ? "nil" : "" }, content);
    });
    const remarks = this.remarks(row).filter((remark) => !saidAbove?.includes(remark));
    const name = html("th", { scope: "row" }, button, html("small", {}, remarks.join(" · ")));
    if (failsGate(items[0])) button.after(this.failure(items[0].kind));
    const className = saidAbove ? "member" : "";
    const line = html("tr", { class: isFolded && isOpen ? "unfolded" : className }, name, ...cells);
    if (!isOpen) return [line];
    if (isFolded) return [line, ...this.entryLines(remarks)];
    return [line, this.wideLine("detail", tensorDetail(items[0], this.view, this.data, this.width - CELL_PADDING))];
  }

  private entryLines(saidAbove: string[]): HTMLElement[] {
    const entries = this.unfolded?.members ?? [];
    const shown = this.entryPager.shown(entries, grouped(entries.length));
    const lines = shown.flatMap((entry) => this.linesOf(entry, saidAbove));
    if (entries.length <= PAGE_LENGTH) return lines;
    return [this.wideLine("member", html("div", { class: "controls" }, ...this.entryPager.parts)), ...lines];
  }

  draw(): void {
    const { ordered, noun } = this;
    const count = sumOf(ordered, ({ items }) => items.length);
    let whole = count > 0 ? `${counted(count, noun)}.` : `No ${noun} matches.`;
    if (count > ordered.length)
      whole = `${counted(ordered.length, "row")}, for ${whole} A folded row has their summed counts and their worst error.`;
    this.table.tBodies[0].replaceChildren(...this.pager.shown(ordered, whole).flatMap((row) => this.linesOf(row)));
    fitTable(this.table);
    this.onDraw();
  }
}
