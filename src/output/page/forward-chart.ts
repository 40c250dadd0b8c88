import { firstLayerIn } from "../../model/stacks.js";
import { greatest } from "../../support/collections.js";
import { clipped, figure } from "../../support/text.js";
import type { PageForwardPass } from "../report/html/page-data.js";
import { LETTER_WIDTH, linear, Plot, type Scale } from "./chart.js";
import type { Tensor } from "./tensors.js";

/** The format's limit is drawn unless it is this many octaves above the values, which would leave them no height. */
const FARTHEST_LIMIT = 24;

/** Names each layer where it begins, as far as there is room. */
function labelLayers(plot: Plot, results: Tensor[], x: Scale): void {
  let previous: string | undefined;
  let free = 0;
  for (const [place, { name }] of results.entries()) {
    const layer = firstLayerIn(name);
    if (!layer || layer === previous) continue;
    previous = layer;
    const text = clipped(layer, 20);
    const end = x(place) + text.length * LETTER_WIDTH;
    if (x(place) < free || end > plot.width) continue;
    plot.line(x(place), plot.bottom, x(place), plot.bottom + 18, "axis");
    plot.label(x(place) + 3, plot.bottom + 16, text, "start");
    free = end + 8;
  }
}

export function forwardChart(
  pass: PageForwardPass,
  tensors: Tensor[],
  width: number,
  choose: (tensor: Tensor) => void,
): Element[] {
  const { format, largest, mark } = pass;
  const results = pass.results.map((index) => tensors[index]);
  const spoilt = new Set(pass.spoilt.map((place) => results[place]));
  const amaxOf = (tensor: Tensor): number => (spoilt.has(tensor) ? Infinity : tensor.maxAbs);
  const limit = Math.log2(largest);
  const highest = Math.log2(greatest(results, ({ maxAbs }) => maxAbs).maxAbs || 1);
  const showsLimit = mark.isFault || limit < highest + FARTHEST_LIMIT;
  const high = Math.ceil(showsLimit ? Math.max(highest, limit) : highest) + 3;
  const lowest = Math.log2(greatest(results, ({ maxAbs }) => -(maxAbs || Infinity)).maxAbs || 1);
  const low = Math.floor(Math.max(Math.min(lowest, limit), Math.min(highest, limit) - FARTHEST_LIMIT)) - 2;
  const plot = new Plot(width, 26, 206);
  const { left, right, top, bottom } = plot;
  const x = linear(0, results.length, left, right);
  const y = plot.powersUp(low, high);
  const marked = results[mark.place];
  const markX = x(mark.place + 0.5);
  const isLate = markX > width / 2;

  if (showsLimit) {
    plot.box(left, top, right - left, y(limit) - top, "zone backdrop overflow");
    const limitText = `${format} ends at ${figure(largest)}`;
    plot.label(isLate ? left + 4 : right - 4, y(limit) - 5, limitText, isLate ? "start" : "end", "strong halo");
  }
  for (const { items, centre, pitch } of plot.columns(results)) {
    const amax = items.includes(marked) ? marked : greatest(items, amaxOf);
    const reach = amaxOf(greatest(items, amaxOf));
    const height = Math.max(bottom - y(Math.log2(reach)), 1);
    const tip = `${amax.name}: ${spoilt.has(amax) ? "NaN or Inf" : figure(amax.maxAbs)}`;
    plot.box(centre - pitch * 0.38, bottom - height, pitch * 0.76, height, reach > largest ? "bar over" : "bar");
    plot.choosable(centre, pitch, tip, () => choose(amax));
  }
  labelLayers(plot, results, x);
  const room = (isLate ? markX : width - markX) / LETTER_WIDTH;
  const named = `${mark.label}: ${marked.name}`;
  const tone = mark.isFault ? "alert" : "strong";
  plot.line(markX, 4, markX, y(Math.log2(amaxOf(marked))), `pointer ${tone}`);
  plot.label(
    markX + (isLate ? -6 : 6),
    15,
    named.length < room - 2 ? named : mark.label,
    isLate ? "end" : "start",
    tone,
  );
  return [plot.picture(22, `The largest value of each forward result. ${mark.caption}`)];
}
