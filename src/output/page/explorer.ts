/** The section on tensors: its controls choose which of them the chart of ranges and the table show. */
import { grouped } from "../../support/text.js";
import type { PageData } from "../report/html/page-data.js";
import { statusLabel } from "./columns.js";
import { find, html } from "./dom.js";
import { filtered } from "./filter.js";
import { recall, remember } from "./memory.js";
import { PAGE_LENGTH } from "./pager.js";
import { rangeChart } from "./range-chart.js";
import { TensorTable } from "./tensor-table.js";
import { FAILS, failsGate, isJudged, switchView, type Tensor, unpackTensors } from "./tensors.js";

/** A button that shows only some of the tensors. */
interface Chip {
  name: string;
  label: HTMLElement;
  excuse?: string;
  picks(tensor: Tensor): boolean;
}

const ESTIMATES = "≈ marks an estimate from a histogram.";

/** The most alarming first. Optimizer state has no verdict's, so that the counts agree with the headline. */
function chipsOf({ statuses }: PageData): Chip[] {
  const verdicts = statuses.map((status, index) => ({
    ...status,
    label: statusLabel(status),
    picks: ({ result, kind }: Tensor) => result.status === index && !kind.leftOut,
  }));
  const gate = { name: FAILS, label: html("span", { class: "verdict overflow" }, FAILS), picks: failsGate };
  return [gate, ...verdicts.reverse()];
}

/** A menu keeps its choice if it has no such option. */
function choose(menu: HTMLSelectElement, value: string): void {
  if ([...menu.options].some((option) => option.value === value)) menu.value = value;
}

export class Explorer {
  private readonly format = find<HTMLSelectElement>("#format");
  private readonly step = find<HTMLSelectElement>("#step");
  private readonly filter = find<HTMLInputElement>("#filter");
  private readonly fold = find<HTMLInputElement>("#fold");
  readonly tensors: Tensor[];
  private readonly table: TensorTable;
  private readonly chips: Chip[];
  /** That which is pressed. */
  private chip?: Chip;
  private view = this.format.selectedIndex;
  private matching: Tensor[] = [];

  constructor(
    private readonly data: PageData,
    width: number,
  ) {
    this.tensors = unpackTensors(data, this.view);
    this.chips = chipsOf(data);
    this.table = new TensorTable(data, this.tensors, find("#tensors").dataset.noun ?? "", () => this.remember());
    this.table.width = width;
    this.fold.closest("label")?.toggleAttribute("hidden", !this.canFold());
    find("#tensors").addEventListener("input", () => this.update());
    this.start();
  }

  /** Where the reader was, after Back or a reload. */
  private start(): void {
    const choices = recall();
    if (choices) {
      choose(this.format, choices.format);
      choose(this.step, choices.step);
      if (this.tensors.length > 1) this.filter.value = choices.filter;
      this.fold.checked = choices.fold;
      this.chip = this.chips.find(({ name }) => name === choices.chip);
    }
    this.update();
    if (choices) this.table.returnTo(choices.table);
  }

  private remember(): void {
    const { format, step, filter, fold, chip, table } = this;
    const controls = { format: format.value, step: step.value, filter: filter.value, fold: fold.checked };
    remember({ ...controls, chip: chip?.name, table: table.place });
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
      this.chip = undefined;
      this.update();
    }
    this.table.reveal(tensor);
  }

  private update(): void {
    const { data, format, step, filter, fold } = this;
    const view = format.selectedIndex;
    if (view !== this.view) switchView(this.tensors, view);
    this.view = view;
    let found = filtered(this.tensors, filter.value, data);
    if (step.selectedIndex > 0) found = found.filter(({ kind }) => String(kind.step) === step.value);
    this.drawChips(found);
    this.matching = this.chip ? found.filter(this.chip.picks) : found;
    this.table.show(this.matching, view, fold.checked && this.canFold());
    this.drawRanges();
  }

  private chipButton(chip: Chip, count: number): HTMLElement {
    const id = `chip-${this.chips.indexOf(chip)}`;
    const attributes = { id, type: "button", "aria-pressed": String(chip === this.chip) };
    const button = html("button", attributes, chip.label, ` ${grouped(count)}`);
    button.addEventListener("click", () => {
      this.chip = this.chip === chip ? undefined : chip;
      this.update();
      document.getElementById(id)?.focus();
    });
    return button;
  }

  private drawChips(found: Tensor[]): void {
    const present = this.chips
      .map((chip) => ({ chip, count: found.filter(chip.picks).length }))
      .filter(({ chip, count }) => count > 0 || chip === this.chip);
    const offered = this.tensors.length > 1 || this.chip ? present : [];
    find("#statuses").replaceChildren(...offered.map(({ chip, count }) => this.chipButton(chip, count)));
    const notes = present.flatMap(({ chip: { name, excuse } }) => (excuse ? `"${name}": ${excuse}.` : []));
    if (found.some(({ kind }) => kind.estimatedIn.includes(this.view))) notes.push(ESTIMATES);
    find("#excuses").replaceChildren(...notes.map((note) => html("p", {}, note)));
  }

  /** It leaves out what is not judged, which would seem to break limits that do not apply to it. */
  private drawRanges(): void {
    const { data, matching, table, view } = this;
    const judged = matching.filter((tensor) => isJudged(tensor, data));
    const drawn = judged.length > 0 ? judged : matching;
    const chart = rangeChart(drawn, view, data.views[view], table.width, (tensor) => this.reveal(tensor));
    find("#ranges").replaceChildren(...chart);
  }
}
