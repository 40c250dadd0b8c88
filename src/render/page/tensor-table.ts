/** The table of tensors: sorted, filtered and shown a page at a time, so that its size does not matter. */
import { countAndShare, counted, figure, grouped } from "../../support/text.js";
import type { CastRow, PageData } from "../html/page-data.js";
import { find, html } from "./dom.js";
import { histogramChart } from "./histogram-chart.js";
import type { Tensor } from "./tensors.js";

const PAGE_LENGTH = 25;
const CELL_PADDING = 24;

interface Column {
  heading: string;
  key(tensor: Tensor, result: CastRow): number;
  cell(tensor: Tensor, result: CastRow): string | Node;
}

function countColumn(heading: string, field: 1 | 2 | 3): Column {
  return {
    heading,
    key: ({ nonzero }, result) => result[field] / (nonzero || 1),
    cell: ({ nonzero }, result) => countAndShare(result[field], nonzero),
  };
}

export class TensorTable {
  /** Those that pass the filter, in layer order. */
  matching: Tensor[];
  cast: number;
  /** What the page has room for, which may be less than the table takes. */
  width = 0;
  private ordered: Tensor[];
  private sorting?: { column: number; descending: boolean };
  private page = 0;
  private chosen?: Tensor;
  private readonly columns: Column[];
  private readonly headings: HTMLElement[];
  private readonly table = find<HTMLTableElement>("#tensor-table");

  constructor(
    private readonly data: PageData,
    private readonly tensors: Tensor[],
  ) {
    this.matching = tensors;
    this.ordered = tensors;
    this.cast = data.firstCast;
    const verdictCell = (_: Tensor, [verdict]: CastRow): Node =>
      html("span", { class: `verdict ${data.verdicts[verdict]}` }, data.verdicts[verdict]);
    const nonFinite: Column = {
      heading: "NaN or Inf",
      key: (tensor) => tensor.nonFinite,
      cell: (tensor) => grouped(tensor.nonFinite),
    };
    this.columns = [
      { heading: "Tensor", key: ({ index }) => index, cell: (tensor) => this.nameButton(tensor) },
      { heading: "Verdict", key: (_, [verdict]) => verdict, cell: verdictCell },
      ...(tensors.some((tensor) => tensor.nonFinite > 0) ? [nonFinite] : []),
      {
        heading: "L2 error",
        key: (_, result) => result[4] ?? Number.MAX_VALUE,
        cell: (_, result) => figure(result[4]),
      },
      countColumn("Overflow", 1),
      countColumn("Underflow", 2),
      countColumn("Subnormal", 3),
      { heading: "Largest", key: ({ maxAbs }) => maxAbs, cell: ({ maxAbs }) => figure(maxAbs) },
      { heading: "Values", key: ({ count }) => count, cell: ({ count }) => grouped(count) },
    ];
    this.headings = this.columns.map(({ heading }, column) => {
      const button = html("button", { type: "button" }, heading);
      const cell = html("th", { scope: "col" }, button);
      cell.addEventListener("click", () => this.sortBy(column));
      return cell;
    });
    this.table.tHead?.append(html("tr", {}, ...this.headings));
    find("#previous").addEventListener("click", () => this.turnTo(this.page - 1));
    find("#next").addEventListener("click", () => this.turnTo(this.page + 1));
  }

  private nameButton(tensor: Tensor): HTMLElement {
    return html(
      "button",
      { type: "button", class: "name", "aria-expanded": String(tensor === this.chosen) },
      tensor.name,
    );
  }

  private sortBy(column: number): void {
    // Figures sort with the worst first, and names from A.
    this.sorting = { column, descending: this.sorting?.column === column ? !this.sorting.descending : column > 0 };
    this.headings.forEach((heading, index) => {
      if (index === column) heading.setAttribute("aria-sort", this.sorting?.descending ? "descending" : "ascending");
      else heading.removeAttribute("aria-sort");
    });
    this.order();
  }

  private order(): void {
    const { column = 0, descending = false } = this.sorting ?? {};
    const { key } = this.columns[column];
    const byName = new Intl.Collator("en", { numeric: true }).compare;
    const compare = (left: Tensor, right: Tensor): number =>
      column === 0
        ? byName(left.name, right.name)
        : key(left, left.casts[this.cast]) - key(right, right.casts[this.cast]);
    this.ordered = this.sorting
      ? [...this.matching].sort((left, right) => (descending ? compare(right, left) : compare(left, right)))
      : this.matching;
    this.turnTo(0);
  }

  /** Every word must be in a tensor's name, or be its verdict. */
  select(cast: number, filter: string): void {
    const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
    const passes = ({ name, casts }: Tensor): boolean =>
      words.every((word) => name.toLowerCase().includes(word) || this.data.verdicts[casts[cast][0]] === word);
    this.cast = cast;
    this.matching = this.tensors.filter(passes);
    this.order();
  }

  /** Opens or closes a tensor's histogram. */
  choose(tensor: Tensor): void {
    this.chosen = this.chosen === tensor ? undefined : tensor;
    this.turnTo(Math.floor(this.ordered.indexOf(tensor) / PAGE_LENGTH));
    this.table.querySelector<HTMLElement>(`[data-index="${tensor.index}"] button`)?.focus();
  }

  private turnTo(page: number): void {
    this.page = Math.max(Math.min(page, Math.ceil(this.ordered.length / PAGE_LENGTH) - 1), 0);
    this.draw();
  }

  private detailRow({ about, histogram, minAbs, maxAbs, rms, nonzero }: Tensor): HTMLElement {
    const width = this.width - CELL_PADDING;
    const range = nonzero > 0 ? `. |x| ${figure(minAbs)} to ${figure(maxAbs)}, RMS ${figure(rms)}` : "";
    const content = html(
      "div",
      { style: `width: ${width}px` },
      html("p", { class: "note" }, `${about}${range}.`),
      ...histogramChart(histogram, this.data.casts, width, 90),
    );
    return html("tr", { class: "detail" }, html("td", { colspan: this.columns.length }, content));
  }

  draw(): void {
    const { ordered, page } = this;
    const start = page * PAGE_LENGTH;
    const shown = ordered.slice(start, start + PAGE_LENGTH);
    const rows = shown.flatMap((tensor) => {
      const row = html(
        "tr",
        { "data-index": tensor.index },
        ...this.columns.map(({ cell }) => html("td", {}, cell(tensor, tensor.casts[this.cast]))),
      );
      row.addEventListener("click", () => this.choose(tensor));
      return tensor === this.chosen ? [row, this.detailRow(tensor)] : [row];
    });
    this.table.tBodies[0].replaceChildren(...rows);
    const place = ordered.length > PAGE_LENGTH ? `${grouped(start + 1)} to ${grouped(start + shown.length)} of ` : "";
    find("#position").textContent =
      ordered.length > 0
        ? `${place}${counted(ordered.length, "tensor")}. Choose one to see its histogram.`
        : "No tensor matches.";
    for (const [id, atEnd] of [
      ["#previous", page === 0],
      ["#next", start + PAGE_LENGTH >= ordered.length],
    ] as const) {
      // A disabled button would drop the keyboard's focus.
      find(id).setAttribute("aria-disabled", String(atEnd));
      find(id).hidden = ordered.length <= PAGE_LENGTH;
    }
  }
}
