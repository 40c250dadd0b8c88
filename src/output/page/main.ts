/** The HTML report's script. */
import type { PageData } from "../report/html/page-data.js";
import { hatchings } from "./chart.js";
import { embedded, find, fitTable } from "./dom.js";
import { Explorer } from "./explorer.js";
import { forwardChart } from "./forward-chart.js";
import { histogramChart } from "./histogram-chart.js";
import { scaleChart } from "./scale-chart.js";
import { stepsChart } from "./steps-chart.js";

const NARROWEST_CHART = 240;
/** What A4 and US Letter leave between their margins. The style sheet shrinks a chart on narrower paper. */
const PAPER_WIDTH = 700;

const data = embedded<PageData>("data");
let width = screenWidth();
const explorer = new Explorer(data, width);
/** Those that were opened only for printing. */
let opened: HTMLDetailsElement[] | undefined;

function screenWidth(): number {
  return Math.max(find("#tensors").clientWidth, NARROWEST_CHART);
}

function drawStats(): void {
  const { magnitudes, curve, run, forward } = data.charts;
  const draw = (id: string, parts: Element[]): void => find(`#${id} .chart`).replaceChildren(...parts);
  if (magnitudes) draw("magnitudes", histogramChart(magnitudes, width, 170));
  if (curve) draw("loss-scale", scaleChart(curve, width));
  if (run) draw("steps", stepsChart(run, width));
  const reveal = explorer.reveal.bind(explorer);
  if (forward) draw("forward", forwardChart(forward, explorer.tensors, width, reveal));
  for (const table of document.querySelectorAll("table")) fitTable(table);
}

function resize(to: number): void {
  if (to === width) return;
  width = to;
  drawStats();
  explorer.resize(width);
}

/** While the page is being printed, it keeps the paper's width. */
function followScreen(): void {
  if (!opened) resize(screenWidth());
}

document.body.append(hatchings());
drawStats();
new ResizeObserver(() => requestAnimationFrame(followScreen)).observe(find("#tensors"));
addEventListener("beforeprint", () => {
  opened = [...document.querySelectorAll<HTMLDetailsElement>("section details:not([open])")];
  for (const details of opened) details.open = true;
  resize(PAPER_WIDTH);
});
addEventListener("afterprint", () => {
  for (const details of opened ?? []) details.open = false;
  opened = undefined;
  resize(screenWidth());
});
