/** The charts of shares, on a logarithmic axis. */
import { clipped } from "../../support/text.js";
import { type Along, COUNTS, type ScaleCurve } from "../report/html/page-data.js";
import { legend, linear, Plot, stroke, swatch } from "./chart.js";
import { svg } from "./dom.js";

/** One overflow is too many, so a share of none has a level of its own. Smaller ones are drawn at the lowest. */
const LEVELS = { "100%": 1, "1%": 1e-2, "0.01%": 1e-4, "≤1 ppm": 1e-6, none: 0 };
const DECADES = { lowest: -6, highest: 2 };

export function scaleChart({ points, window, log2Given }: ScaleCurve, width: number): Element[] {
  const plot = new Plot(width, 26, 216);
  const { left, right, top, bottom } = plot;
  const x = plot.powersAlong(points[0].k, points[points.length - 1].k);
  const decade = linear(DECADES.lowest, 0, bottom - 24, top);
  const y = (share: number): number => (share === 0 ? bottom : decade(Math.log10(share)));
  for (const [text, share] of Object.entries(LEVELS)) plot.level(y(share), text);
  plot.label((left + right) / 2, bottom + 50, "loss scale", "middle", "faint");

  const keys = COUNTS.map((name) => stroke(`curve ${name}`, name));
  if (window) {
    const { log2Min, log2Max, log2Recommended } = window;
    plot.box(x(log2Min), top, Math.max(x(log2Max) - x(log2Min), 2), bottom - top, "window");
    plot.line(x(log2Recommended), top - 6, x(log2Recommended), bottom, "recommended");
    plot.label(x(log2Recommended), top - 11, `2^${log2Recommended}`, "middle", "strong");
    keys.push(swatch("window", "window"), stroke("recommended", "best fixed scale"));
  }
  if (log2Given !== undefined && log2Given !== window?.log2Recommended) {
    plot.line(x(log2Given), top, x(log2Given), bottom, "pointer");
    keys.push(stroke("pointer", "--scale"));
  }
  for (const name of COUNTS) {
    const places = points.map((point) => `${x(point.k)},${y(point[name])}`);
    plot.shapes.push(svg("polyline", { class: `curve ${name}`, points: places.join(" ") }));
  }
  return [plot.picture(54, "Underflow, subnormals and overflow in FP16 against the loss scale"), legend(keys)];
}

/** A trial's error along the model. Errors beyond the axis are drawn at its edge. */
export function alongChart({ series, mark }: Along, width: number): Element[] {
  const powers = series.flatMap(({ layers }) => layers.flatMap(({ error }) => (error ? Math.log10(error) : [])));
  const high = Math.min(Math.ceil(Math.max(...powers, DECADES.lowest + 1)), DECADES.highest);
  const low = Math.min(Math.max(Math.floor(Math.min(...powers)), DECADES.lowest), high - 1);
  const [{ layers: all }] = series.toSorted((left, right) => right.layers.length - left.layers.length);
  const plot = new Plot(width, 26, 206);
  const x = linear(-0.5, all.length - 0.5, plot.left, plot.right);
  const y = linear(low, high, plot.bottom, plot.top);
  for (let power = low; power <= high; power++) plot.level(y(power), `${Number(`1e${power + 2}`)}%`);
  plot.ends(all[0].name, all[all.length - 1].name);
  plot.pointer(x(mark.place), plot.bottom, clipped(mark.name, width / 16), "strong");
  for (const { label, className, layers } of series) {
    const places = layers.map(({ error }, place) => [x(place), y(Math.log10(error ?? Infinity))]);
    plot.shapes.push(svg("polyline", { class: `curve series ${className}`, points: places.join(" ") }));
    for (const [place, [cx, cy]] of places.entries()) {
      const tip = svg("title", {}, `${label}, ${layers[place].name}: ${layers[place].text}`);
      plot.shapes.push(svg("circle", { cx, cy, r: 2.5, class: `dot ${className}` }, tip));
    }
  }
  const keys = series.map(({ label, className }) => stroke(`curve series ${className}`, label));
  return [plot.picture(24, mark.caption), legend(keys)];
}
