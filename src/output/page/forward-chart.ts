import { firstLayerIn } from "../../model/stacks.js";
import { greatest } from "../../support/collections.js";
import { clipped, figure } from "../../support/text.js";
import type { Forward } from "../report/html/page-data.js";
import { LETTER_WIDTH, linear, Plot, type Scale } from "./chart.js";

/** The format's limit is drawn unless it is this many octaves above the values, which would leave them no height. */
const FARTHEST_LIMIT = 24;

/** Names each layer where it begins, as far as there is room. */
function labelLayers(plot: Plot, results: Forward["results"], x: Scale): void {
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
  { results, format, largest, mark }: Forward,
  width: number,
  choose: (index: number) => void,
): Element[] {
  const octaveOf = ({ amax }: Forward["results"][number]): number => Math.log2(amax ?? Infinity);
  const octaves = results.map(octaveOf).filter(Number.isFinite);
  const limit = Math.log2(largest);
  const highest = greatest(octaves, (octave) => octave) ?? 0;
  const lowest = greatest(octaves, (octave) => -octave) ?? 0;
  const showsLimit = mark.isFault || limit < highest + FARTHEST_LIMIT;
  const high = Math.ceil(showsLimit ? Math.max(highest, limit) : highest) + 3;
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
    const tallest = greatest(items, octaveOf);
    const { index, name, amax } = items.includes(marked) ? marked : tallest;
    const height = Math.max(bottom - y(octaveOf(tallest)), 1);
    plot.box(
      centre - pitch * 0.38,
      bottom - height,
      pitch * 0.76,
      height,
      octaveOf(tallest) > limit ? "bar over" : "bar",
    );
    plot.choosable(centre, pitch, `${name}: ${amax === null ? "NaN or Inf" : figure(amax)}`, () => choose(index));
  }
  labelLayers(plot, results, x);
  const named = `${mark.label}: ${marked.name}`;
  const hasRoom = (named.length + 2) * LETTER_WIDTH < Math.max(markX, width - markX);
  plot.pointer(markX, y(octaveOf(marked)), hasRoom ? named : mark.label, mark.isFault ? "alert" : "strong");
  return [plot.picture(22, `The largest value of each forward result. ${mark.caption}`)];
}
