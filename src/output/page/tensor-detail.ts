/** What opens under a tensor's row. */
import { figure, scaleText } from "../../support/text.js";
import { type Zones, zonesAt } from "../report/zones.js";
import { html } from "./dom.js";
import { histogramChart } from "./histogram-chart.js";
import { data, format, histogramOf, nameAndStep, resultOf, statusOf, type Tensor } from "./tensors.js";

function description(tensor: Tensor): string {
  const { kind, nonzero, minAbs, maxAbs, rms, nonFiniteText } = tensor;
  const { firstOverflow } = resultOf(tensor);
  const { name, excuse } = statusOf(tensor);
  const { scale } = kind.formats[format];
  const sentences = [`${nameAndStep(tensor)} in ${kind.file}: ${kind.type}, ${kind.size}, role ${kind.role}.`];
  if (kind.site) sentences.push(`Computed at ${kind.site}.`);
  if (nonFiniteText) sentences.push(`It holds ${nonFiniteText}.`);
  if (nonzero > 0) sentences.push(`|x| ${figure(minAbs)} to ${figure(maxAbs)}, RMS ${figure(rms)}.`);
  if (scale !== 1) sentences.push(`Cast at a loss scale of ${scaleText(scale)}.`);
  if (firstOverflow) sentences.push(`The first ${data.formats[format].name} overflow is ${firstOverflow}.`);
  if (excuse) sentences.push(`It is "${name}": ${excuse}.`);
  return sentences.join(" ");
}

export function tensorDetail(tensor: Tensor, width: number): HTMLElement {
  const zones = new Map<string, Zones>();
  for (const [index, { name, zones: unscaled }] of data.formats.entries()) {
    const { scale } = tensor.kind.formats[index];
    if (unscaled) zones.set(scale === 1 ? name : `${name} at ${scaleText(scale)}`, zonesAt(unscaled, scale));
  }
  const chart = histogramChart({ histogram: histogramOf(tensor), zones: [...zones] }, width, 90);
  return html("div", { class: "chart" }, html("p", { class: "note" }, description(tensor)), ...chart);
}
