/** The HTML report's script. */
import type { PageData } from "../html/page-data.js";
import { hatchings } from "./chart.js";
import { find, html } from "./dom.js";
import { histogramChart } from "./histogram-chart.js";
import { rangeChart } from "./range-chart.js";
import { scaleChart } from "./scale-chart.js";
import { TensorTable } from "./tensor-table.js";
import { unpackTensors } from "./tensors.js";

const NARROWEST_CHART = 240;

const data: PageData = JSON.parse(find("#data").textContent ?? "");
const table = new TensorTable(data, unpackTensors(data));
const castChoice = find<HTMLSelectElement>("#cast");
const filter = find<HTMLInputElement>("#filter");
let width = 0;

function drawRanges(): void {
  find("#ranges").replaceChildren(
    ...rangeChart(table.matching, data.casts[table.cast], width, (tensor) => table.choose(tensor)),
  );
}

function drawAll(): void {
  const clientWidth = Math.max(find("#ranges").clientWidth, NARROWEST_CHART);
  if (clientWidth === width) return;
  width = clientWidth;
  find("#magnitudes .chart").replaceChildren(...histogramChart(data.histogram, data.casts, width, 170));
  if (data.curve) find("#loss-scale .chart").replaceChildren(...scaleChart(data.curve, width));
  drawRanges();
  table.width = width;
  table.draw();
}

function select(): void {
  table.select(castChoice.selectedIndex, filter.value);
  drawRanges();
}

document.body.append(hatchings());
find("#loss-scale").hidden = !data.curve;
castChoice.append(...data.casts.map(({ label }) => html("option", {}, label)));
castChoice.selectedIndex = data.firstCast;
castChoice.addEventListener("change", select);
filter.addEventListener("input", select);
drawAll();
new ResizeObserver(() => requestAnimationFrame(drawAll)).observe(find("#ranges"));
