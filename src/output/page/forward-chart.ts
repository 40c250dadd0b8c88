import { firstLayerIn } from "../../model/stacks.js";
import { greatest } from "../../support/collections.js";
import { clipped, figure } from "../../support/text.js";
import type { PageForwardPass } from "../report/html/page-data.js";
import { box, label, line, linear, picture, powerAxis, runsOf } from "./chart.js";
import type { Tensor } from "./tensors.js";

const LEFT = 48;
const TOP = 26;
const BOTTOM = 206;
const NARROWEST_COLUMN = 3;
const LETTER_WIDTH = 7;
/** The format's limit is drawn unless it is this many octaves above the values, which would leave them no height. */
const FARTHEST_LIMIT = 24;

/** Names each layer where it begins, as far as there is room. */
function layerLabels(results: Tensor[], x: (place: number) => number, right: number): SVGElement[] {
  const parts: SVGElement[] = [];
  let previous: string | undefined;
  let free = 0;
  for (const [place, { name }] of results.entries()) {
    const layer = firstLayerIn(name);
    if (!layer || layer === previous) continue;
    previous = layer;
    const text = clipped(layer, 20);
    const end = x(place) + text.length * LETTER_WIDTH;
    if (x(place) < free || end > right) continue;
    parts.push(line(x(place), BOTTOM, x(place), BOTTOM + 18, "axis"), label(x(place) + 3, BOTTOM + 16, text, "start"));
    free = end + 8;
  }
  return parts;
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
  const right = width - 12;
  const x = linear(0, results.length, LEFT, right);
  const y = linear(low, high, BOTTOM, TOP);

  const bars = runsOf(results, (right - LEFT) / NARROWEST_COLUMN).map(({ start, items }) => {
    const amax = items.includes(results[mark.place]) ? results[mark.place] : greatest(items, amaxOf);
    const reach = amaxOf(greatest(items, amaxOf));
    const top = Math.min(y(Math.log2(reach)), BOTTOM - 1);
    const across = x(start + items.length) - x(start);
    const tip = `${amax.name}: ${spoilt.has(amax) ? "NaN or Inf" : figure(amax.maxAbs)}`;
    const className = `bar choosable${reach > largest ? " over" : ""}`;
    const bar = box(x(start) + across * 0.12, top, across * 0.76, BOTTOM - top, className, tip);
    bar.addEventListener("click", () => choose(amax));
    return bar;
  });
  const marked = results[mark.place];
  const markX = x(mark.place + 0.5);
  const isLate = markX > width / 2;
  const room = (isLate ? markX : width - markX) / LETTER_WIDTH;
  const named = `${mark.label}: ${marked.name}`;
  const text = named.length < room - 2 ? named : mark.label;
  const tone = mark.isFault ? "alert" : "strong";
  const parts = [
    ...powerAxis(low, high, y, LEFT, right),
    ...bars,
    ...layerLabels(results, x, width),
    line(markX, 4, markX, y(Math.log2(amaxOf(marked))), `pointer ${tone}`),
    label(markX + (isLate ? -6 : 6), 15, text, isLate ? "end" : "start", tone),
  ];
  if (showsLimit) {
    parts.unshift(box(LEFT, TOP, right - LEFT, y(limit) - TOP, "zone backdrop overflow"));
    const limitText = `${format} ends at ${figure(largest)}`;
    parts.push(label(isLate ? LEFT + 4 : right - 4, y(limit) - 5, limitText, isLate ? "start" : "end", "strong halo"));
  }
  return [picture(width, BOTTOM + 22, `The largest value of each forward result. ${mark.caption}`, parts)];
}
