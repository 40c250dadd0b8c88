/** The section on tensors: its controls choose which of them the chart of ranges and the table show. */
import { grouped } from "../../support/text.js";
import { choices } from "./choices.js";
import { STEPS, statusLabel } from "./columns.js";
import { button, find, html, refill } from "./dom.js";
import { filtered } from "./filter.js";
import { rangeChart } from "./range-chart.js";
import { drawTable, openRow, PAGE_LENGTH, setRows } from "./tensor-table.js";
import { data, FAILS, failsGate, format, isJudged, showFormat, statusOf, type Tensor, tensors } from "./tensors.js";

const ESTIMATES = "≈ marks an estimate from a histogram.";
const FROM_THE_TOP = { page: 0, unfolded: undefined };

/** Each shows only some tensors. Optimizer state is under no verdict, so that the counts agree with the headline. */
const CHIPS = [
  { name: FAILS, tone: "bad", excuse: undefined, picks: ({ kind }: Tensor) => failsGate(kind) },
  ...data.statuses
    .toReversed()
    .map((status) => ({ ...status, picks: (tensor: Tensor) => statusOf(tensor) === status && !tensor.kind.leftOut })),
];

/** It starts at the reader's earlier choice, if it still has that. */
function menu(id: "format" | "step", options: string[], first: number): HTMLSelectElement {
  const select = find<HTMLSelectElement>(`#${id}`);
  for (const option of options) select.add(new Option(option));
  select.value = options.includes(choices[id]) ? choices[id] : options[first];
  return offered(select, options.length > 1);
}

function offered<T extends HTMLElement>(control: T, isOfUse: boolean): T {
  control.closest("label")?.toggleAttribute("hidden", !isOfUse);
  return control;
}

const canFold = tensors.length > PAGE_LENGTH;
const formatMenu = menu(
  "format",
  data.formats.map(({ label }) => label),
  data.firstFormat,
);
const stepMenu = menu("step", STEPS.length > 1 ? ["all", ...STEPS.map(String)] : ["all"], 0);
const filter = offered(find<HTMLInputElement>("#filter"), tensors.length > 1);
const fold = offered(find<HTMLInputElement>("#fold"), canFold);
let matching: Tensor[] = [];
let width = 0;

function drawChips(found: Tensor[]): void {
  const present = CHIPS.map((chip, index) => ({ ...chip, index, count: found.filter(chip.picks).length })).filter(
    ({ name, count }) => count > 0 || name === choices.chip,
  );
  const buttons = present.map((chip) => {
    const isPressed = chip.name === choices.chip;
    const attributes = { id: `chip-${chip.index}`, "aria-pressed": String(isPressed) };
    return button(attributes, [statusLabel(chip), ` ${grouped(chip.count)}`], () => {
      choices.chip = isPressed ? undefined : chip.name;
      update();
    });
  });
  refill(find("#statuses"), tensors.length > 1 || choices.chip ? buttons : []);
  const notes = present.flatMap(({ name, excuse }) => (excuse ? `"${name}": ${excuse}.` : []));
  if (found.some(({ kind }) => kind.formats[format].estimated)) notes.push(ESTIMATES);
  find("#excuses").replaceChildren(...notes.map((note) => html("p", {}, note)));
}

function select(): void {
  Object.assign(choices, { format: formatMenu.value, step: stepMenu.value, filter: filter.value, fold: fold.checked });
  showFormat(formatMenu.selectedIndex);
  let found = filtered(filter.value);
  if (stepMenu.selectedIndex > 0) found = found.filter(({ kind }) => String(kind.step) === choices.step);
  drawChips(found);
  const chip = CHIPS.find(({ name }) => name === choices.chip);
  matching = chip ? found.filter(chip.picks) : found;
  setRows(matching, fold.checked && canFold);
}

export function resize(to: number): void {
  width = to;
  drawTable(width);
  // What is not judged would seem to break limits that do not apply to it.
  const judged = matching.filter(isJudged);
  find("#ranges").replaceChildren(...rangeChart(judged.length > 0 ? judged : matching, width, reveal));
}

function update(): void {
  Object.assign(choices, FROM_THE_TOP);
  select();
  resize(width);
}

/** Opens a tensor, and drops any choice that would hide it. */
export function reveal(index: number): void {
  if (!matching.includes(tensors[index])) {
    stepMenu.selectedIndex = 0;
    filter.value = "";
    choices.chip = undefined;
    update();
  }
  openRow(tensors[index]);
}

filter.value = tensors.length > 1 ? choices.filter : "";
fold.checked = choices.fold;
find("#tensors").addEventListener("input", update);
select();
