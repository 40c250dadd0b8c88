/** The script of every page. */
import type { Chart } from "../report/html/page-data.js";
import { hatchings } from "./chart.js";
import { find, fitTable } from "./dom.js";
import { forwardChart } from "./forward-chart.js";
import { histogramChart } from "./histogram-chart.js";
import { alongChart, scaleChart } from "./line-charts.js";
import { stepsChart } from "./steps-chart.js";

const NARROWEST_CHART = 240;
/** What A4 and US Letter leave between their margins. The style sheet shrinks a chart on narrower paper. */
const PAPER_WIDTH = 700;

const explorer = document.getElementById("tensors") ? await import("./explorer.js") : undefined;
let width = 0;
/** Those that were opened only for printing. */
let opened: HTMLDetailsElement[] | undefined;

function drawn(chart: Chart): Element[] {
  if (chart.kind === "magnitudes") return histogramChart(chart, width, 170);
  if (chart.kind === "loss-scale") return scaleChart(chart, width);
  if (chart.kind === "steps") return stepsChart(chart, width);
  if (chart.kind === "along") return alongChart(chart, width);
  return forwardChart(chart, width, (index) => explorer?.reveal(index));
}

function fitTables(): void {
  for (const table of document.querySelectorAll(".figures")) fitTable(table);
}

function resize(to: number): void {
  if (to === width) return;
  width = to;
  for (const figure of document.querySelectorAll(".figure"))
    figure.replaceChildren(...drawn(JSON.parse(figure.nextElementSibling?.textContent ?? "")));
  explorer?.resize(width);
  fitTables();
}

/** While the page is being printed, it keeps the paper's width. */
function followScreen(): void {
  if (!opened) resize(Math.max(find("header").clientWidth, NARROWEST_CHART));
}

/** Only a secure page may write to the clipboard. Any other selects the code, for the reader to copy. */
async function copy(code: Element, button: HTMLButtonElement): Promise<void> {
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    button.textContent = "Copied";
  } catch {
    getSelection()?.selectAllChildren(code);
    button.textContent = "Selected";
  }
}

for (const button of document.querySelectorAll<HTMLButtonElement>(".paste button")) {
  const code = button.nextElementSibling;
  button.hidden = false;
  if (code) button.addEventListener("click", () => copy(code, button));
}
document.body.append(hatchings());
followScreen();
new ResizeObserver(() => requestAnimationFrame(followScreen)).observe(find("header"));
addEventListener("toggle", fitTables, true);
addEventListener("beforeprint", () => {
  opened = [...document.querySelectorAll<HTMLDetailsElement>("section details:not([open])")];
  for (const details of opened) details.open = true;
  resize(PAPER_WIDTH);
});
addEventListener("afterprint", () => {
  for (const details of opened ?? []) details.open = false;
  opened = undefined;
  followScreen();
});
