import { greatest } from "../../support/collections.js";
import { figure, grouped } from "../../support/text.js";
import { axisFor } from "../report/zones.js";
import { Plot, zoneLegend, zoneRanges } from "./chart.js";
import { html } from "./dom.js";
import { data, format, nameAndStep, type Tensor } from "./tensors.js";

const WIDEST_BAR = 10;
/** In octaves. A few stray values can lie a hundred below the rest, and would squeeze the formats' zones to nothing. */
const LONGEST_TAIL = 40;

/** Magnitudes are drawn as they were cast, so a gradient's are times its loss scale. */
export function rangeChart(all: Tensor[], width: number, choose: (index: number) => void): Element[] {
  const { zones, label } = data.formats[format];
  const tensors = all.filter(({ nonzero }) => nonzero > 0);
  if (tensors.length < 2) return [];
  const plot = new Plot(width, 8, 196);
  const { left, right } = plot;
  // A whole model at several steps is only a blur.
  if (tensors.length > plot.mostColumns && tensors.some(({ kind }) => kind.step !== tensors[0].kind.step)) return [];
  const octaveOf = ({ kind }: Tensor, value: number): number =>
    Math.log2(value) + Math.log2(kind.formats[format].scale);
  const columns = plot.columns(tensors).map(({ items, centre }) => {
    const amax = greatest(items, ({ maxAbs, kind }) => maxAbs * kind.formats[format].scale);
    const least = greatest(items, ({ minAbs, kind }) => -minAbs * kind.formats[format].scale);
    return { items, centre, amax, least, top: octaveOf(amax, amax.maxAbs), bottom: octaveOf(least, least.minAbs) };
  });
  const floor = Math.min(...columns.map(({ top }) => top)) - LONGEST_TAIL;
  const { low, high } = axisFor(
    columns.flatMap(({ top, bottom }) => [top, Math.max(bottom, floor)]),
    zones ? [zones] : [],
  );
  const y = plot.powersUp(low, high);
  const pitch = (right - left) / columns.length;
  const barWidth = Math.min(Math.max(pitch * 0.4, 1.5), WIDEST_BAR);

  for (const { name, from, to } of zones ? zoneRanges(zones) : [])
    plot.box(left, y(to), right - left, y(from) - y(to), `zone backdrop ${name}`);
  for (const { items, centre, amax, least, top, bottom } of columns) {
    const others = items.length > 1 ? ` and ${grouped(items.length - 1)} beside it` : "";
    const tip = `${nameAndStep(amax)}${others}: ${figure(least.minAbs)} to ${figure(amax.maxAbs)}`;
    plot.box(centre - barWidth / 2, y(top), barWidth, Math.max(y(bottom) - y(top), 2), "bar");
    plot.choosable(centre, pitch, tip, () => choose(amax.index));
    plot.box(centre - barWidth * 0.9, y(octaveOf(amax, amax.rms)) - 1, barWidth * 1.8, 2, "rms");
  }
  // Each bar is named if there is room, and otherwise the two ends are.
  if (tensors.every(({ name }) => name.length <= pitch / 7.5)) {
    for (const { centre, amax } of columns) plot.label(centre, plot.bottom + 17, amax.name);
  } else plot.ends(nameAndStep(tensors[0]), nameAndStep(tensors[tensors.length - 1]));
  const scaled = tensors.some(({ kind }) => kind.formats[format].scale !== 1) ? " A loss scale is included." : "";
  const cut = columns.some(({ bottom }) => bottom < low) ? " The longest run off the foot." : "";
  const limits = zones ? "" : ` ${label} moves its range with each scale, so it has no fixed limits to draw.`;
  const note = `Each range, from the smallest non-zero magnitude to the largest, with a mark at the RMS.${cut}${scaled}${limits}`;
  const description = `The range of each of ${grouped(tensors.length)} tensors against the limits of ${label}`;
  return [html("p", { class: "note" }, note), plot.picture(24, description), ...(zones ? [zoneLegend()] : [])];
}
