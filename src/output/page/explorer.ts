/** The section on tensors: its controls choose which of them the chart of ranges and the table show. */
import { grouped } from "../../support/text.js";
import type { PageData } from "../report/html/page-data.js";
import { statusLabel } from "./columns.js";
import { find, html } from "./dom.js";
import { filtered } from "./filter.js";
import { PAGE_LENGTH } from "./pager.js";
import { rangeChart } from "./range-chart.js";
import { TensorTable } from "./tensor-table.js";
import { switchView, type Tensor, unpackTensors } from "./tensors.js";

export class Explorer {
  private readonly format = find<HTMLSelectElement>("#format");
  private readonly step = find<HTMLSelectElement>("#step");
  private readonly filter = find<HTMLInputElement>("#filter");
  private readonly fold = find<HTMLInputElement>("#fold");
  readonly tensors: Tensor[];
  private readonly table: TensorTable;
  /** The one status that is shown, if not all are. */
  private status?: number;
  /** What the controls said when they were last read. */
  private settings = "";
  private view = this.format.selectedIndex;
  private matching: Tensor[] = [];

  constructor(
    private readonly data: PageData,
    width: number,
  ) {
    this.tensors = unpackTensors(data, this.view);
    this.table = new TensorTable(data, this.tensors, find("#tensors").dataset.noun ?? "");
    this.table.width = width;
    this.fold.closest("label")?.toggleAttribute("hidden", !this.canFold());
    find("#tensors").addEventListener("input", () => this.update());
    // After Back, a browser puts the controls as they were, and sends no event for them.
    addEventListener("pageshow", () => setTimeout(() => this.update()));
    this.update();
  }

  private canFold(): boolean {
    return this.tensors.length > PAGE_LENGTH;
  }

  resize(width: number): void {
    this.table.width = width;
    this.table.draw();
    this.drawRanges();
  }

  /** Opens a tensor, and drops any choice that would hide it. */
  reveal(tensor: Tensor): void {
    if (!this.matching.includes(tensor)) {
      this.step.selectedIndex = 0;
      this.filter.value = "";
      this.status = undefined;
      this.update();
    }
    this.table.reveal(tensor);
  }

  private update(): void {
    const { data, format, step, filter, fold } = this;
    const view = format.selectedIndex;
    const settings = JSON.stringify([view, step.value, filter.value, fold.checked, this.status]);
    if (settings === this.settings) return;
    this.settings = settings;
    if (view !== this.view) switchView(this.tensors, view);
    this.view = view;
    let found = filtered(this.tensors, filter.value, data);
    if (step.selectedIndex > 0) found = found.filter(({ kind }) => String(kind.step) === step.value);
    this.drawStatuses(found);
    const hasStatus = ({ result, kind }: Tensor): boolean => result.status === this.status && !kind.leftOut;
    this.matching = this.status === undefined ? found : found.filter(hasStatus);
    this.table.show(this.matching, view, fold.checked && this.canFold());
    this.drawRanges();
  }

  private statusButton(status: number, count: number): HTMLElement {
    const id = `status-${status}`;
    const attributes = { id, type: "button", "aria-pressed": String(status === this.status) };
    const button = html("button", attributes, statusLabel(this.data.statuses[status]), ` ${grouped(count)}`);
    button.addEventListener("click", () => {
      this.status = this.status === status ? undefined : status;
      this.update();
      document.getElementById(id)?.focus();
    });
    return button;
  }

  /** Optimizer state is not counted, so that the counts agree with the headline. */
  private drawStatuses(found: Tensor[]): void {
    const { statuses } = this.data;
    const counts = statuses.map(() => 0);
    for (const { result, kind } of found) if (!kind.leftOut) counts[result.status]++;
    const present = [...statuses.keys()].filter((status) => counts[status] > 0 || status === this.status).reverse();
    const buttons = this.tensors.length > 1 ? present.map((status) => this.statusButton(status, counts[status])) : [];
    find("#statuses").replaceChildren(...buttons);
    const excused = present.map((status) => statuses[status]).filter(({ excuse }) => excuse);
    find("#excuses").replaceChildren(...excused.map(({ name, excuse }) => html("p", {}, `"${name}": ${excuse}.`)));
  }

  /** It leaves out what is not judged, which would seem to break limits that do not apply to it. */
  private drawRanges(): void {
    const { data, matching, table, view } = this;
    const judged = matching.filter(({ kind, result }) => !kind.leftOut && !data.statuses[result.status].excuse);
    const drawn = judged.length > 0 ? judged : matching;
    const chart = rangeChart(drawn, view, data.views[view], table.width, (tensor) => this.reveal(tensor));
    find("#ranges").replaceChildren(...chart);
  }
}
