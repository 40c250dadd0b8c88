/** What the charts share. They are drawn at their real width, so that text keeps its size on a phone. */
import type { Zones } from "../report/zones.js";
import { html, svg } from "./dom.js";

const ZONE_NAMES = ["underflow", "subnormal", "normal", "overflow"] as const;
export type Scale = (value: number) => number;

export function linear(from: number, to: number, start: number, end: number): Scale {
  return (value) => start + ((Math.min(Math.max(value, from), to) - from) / (to - from)) * (end - start);
}

/** Round exponents, at least `gap` pixels apart. */
export function ticks(low: number, high: number, pixels: number, gap: number): number[] {
  const every = 2 ** Math.max(Math.ceil(Math.log2(((high - low) * gap) / pixels)), 0);
  const first = Math.ceil(low / every);
  return Array.from({ length: Math.floor(high / every) - first + 1 }, (_, index) => (first + index) * every);
}

export function label(x: number, y: number, text: string, anchor = "middle", className = ""): SVGElement {
  return svg("text", { x, y, "text-anchor": anchor, class: className }, text);
}

export function powerLabel(x: number, y: number, exponent: number, anchor = "middle"): SVGElement {
  return svg(
    "text",
    { x, y, "text-anchor": anchor },
    "2",
    svg("tspan", { dy: -5, class: "exponent" }, String(exponent).replace("-", "−")),
  );
}

export function line(x1: number, y1: number, x2: number, y2: number, className = "grid"): SVGElement {
  return svg("line", { x1, y1, x2, y2, class: className });
}

export function box(x: number, y: number, width: number, height: number, className: string, tip?: string): SVGElement {
  return svg("rect", { x, y, width, height, class: className }, ...(tip ? [svg("title", {}, tip)] : []));
}

/** An upright axis of powers of two. With `right`, its marks run across the chart. */
export function powerAxis(low: number, high: number, y: Scale, left: number, right = left): SVGElement[] {
  return ticks(low, high, y(low) - y(high), 28).flatMap((octave) => [
    line(left - 4, y(octave), right, y(octave), right > left ? "grid" : "axis"),
    powerLabel(left - 7, y(octave) + 4, octave, "end"),
  ]);
}

/** With more items than there is room for, a column stands for several neighbours. */
export function runsOf<T>(items: T[], most: number): { start: number; items: T[] }[] {
  const each = Math.ceil(items.length / Math.floor(most));
  return Array.from({ length: Math.ceil(items.length / each) }, (_, index) => ({
    start: index * each,
    items: items.slice(index * each, (index + 1) * each),
  }));
}

/** The four zones, each from one edge to the next. */
export function zoneRanges({ subnormal, normal, overflow }: Zones): { name: string; from: number; to: number }[] {
  const edges = [-Infinity, subnormal, normal, overflow, Infinity];
  return ZONE_NAMES.map((name, index) => ({ name, from: edges[index], to: edges[index + 1] }));
}

export function picture(width: number, height: number, description: string, parts: SVGElement[]): SVGElement {
  return svg(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description },
    ...parts,
  );
}

export function legend(entries: [sample: SVGElement, text: string][]): HTMLElement {
  const items = entries.map(([sample, text]) =>
    html("span", {}, svg("svg", { width: 24, height: 12, "aria-hidden": "true" }, sample), text),
  );
  return html("div", { class: "legend" }, ...items);
}

export function zoneLegend(): HTMLElement {
  return legend(ZONE_NAMES.map((name) => [box(0, 0, 24, 12, `zone ${name}`), name]));
}

/** Hatching tells the zones apart for someone who cannot use their colours. The stylesheet refers to these. */
export function hatchings(): SVGElement {
  const hatching = (name: string, path: string): SVGElement =>
    svg(
      "pattern",
      { id: `${name}-hatching`, width: 6, height: 6, patternUnits: "userSpaceOnUse", class: name },
      box(0, 0, 6, 6, ""),
      svg("path", { d: path }),
    );
  const patterns = [
    hatching("underflow", "M3 3h.01"),
    hatching("subnormal", "M-1 7 7-1M-1 1 1-1M5 7 7 5"),
    hatching("overflow", "M-1 7 7-1M-1-1 7 7"),
  ];
  return svg("svg", { class: "patterns", "aria-hidden": "true" }, svg("defs", {}, ...patterns));
}
