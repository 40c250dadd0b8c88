/** What opens under a tensor's row. */
import { figure, scaleText } from "../../support/text.js";
import type { PageData } from "../report/html/page-data.js";
import type { Zones } from "../report/zones.js";
import { html } from "./dom.js";
import { histogramChart } from "./histogram-chart.js";
import { histogramOf, nameAndStep, type Tensor } from "./tensors.js";

function zonesAt({ subnormal, normal, overflow }: Zones, scale: number): Zones {
  const shift = Math.log2(scale);
  return { subnormal: subnormal - shift, normal: normal - shift, overflow: overflow - shift };
}

function sentencesOf(tensor: Tensor, view: number, { views, statuses }: PageData): string[] {
  const { kind, nonzero, minAbs, maxAbs, rms, result } = tensor;
  const { status, firstOverflow } = result;
  const { name, excuse } = statuses[status];
  const sentences = [`${nameAndStep(tensor)} in ${kind.file}: ${kind.type}, ${kind.size}, role ${kind.role}.`];
  if (kind.site) sentences.push(`Computed at ${kind.site}.`);
  if (tensor.nonFiniteText) sentences.push(`It holds ${tensor.nonFiniteText}.`);
  if (nonzero > 0) sentences.push(`|x| ${figure(minAbs)} to ${figure(maxAbs)}, RMS ${figure(rms)}.`);
  if (kind.scales[view] !== 1) sentences.push(`Cast at a loss scale of ${scaleText(kind.scales[view])}.`);
  if (firstOverflow) sentences.push(`The first ${views[view].format} overflow is ${firstOverflow}.`);
  if (excuse) sentences.push(`It is "${name}": ${excuse}.`);
  return sentences;
}

export function tensorDetail(tensor: Tensor, view: number, data: PageData, width: number): HTMLElement {
  const zones = new Map<string, Zones>();
  for (const [index, { format, zones: unscaled }] of data.views.entries()) {
    const scale = tensor.kind.scales[index];
    if (unscaled) zones.set(scale === 1 ? format : `${format} at ${scaleText(scale)}`, zonesAt(unscaled, scale));
  }
  return html(
    "div",
    { class: "chart" },
    html("p", { class: "note" }, sentencesOf(tensor, view, data).join(" ")),
    ...histogramChart({ histogram: histogramOf(tensor), zones: [...zones] }, width, 90),
  );
}
