/** What the charts share. They are drawn at their real width, so that text keeps its size on a phone. */
import { clipped, figure } from "../../support/text.js";
import type { Zones } from "../report/zones.js";
import { html, svg } from "./dom.js";

const ZONE_NAMES = ["underflow", "subnormal", "normal", "overflow"] as const;
export const LETTER_WIDTH = 7;
const NARROWEST_COLUMN = 3;
/** Pixels between the marks of an axis, at least. */
const GAP = { upright: 28, level: 56 };

export type Scale = (value: number) => number;

export function linear(from: number, to: number, start: number, end: number): Scale {
  return (value) => start + ((Math.min(Math.max(value, from), to) - from) / (to - from)) * (end - start);
}

/** Round exponents, at least `gap` pixels apart. */
function ticks(low: number, high: number, pixels: number, gap: number): number[] {
  const every = 2 ** Math.max(Math.ceil(Math.log2(((high - low) * gap) / pixels)), 0);
  const first = Math.ceil(low / every);
  return Array.from({ length: Math.floor(high / every) - first + 1 }, (_, index) => (first + index) * every);
}

/** A chart as it is being drawn. Later shapes cover earlier ones, and text covers all. */
export class Plot {
  readonly shapes: SVGElement[] = [];
  private readonly texts: SVGElement[] = [];
  readonly right: number;
  readonly mostColumns: number;

  constructor(
    readonly width: number,
    readonly top: number,
    readonly bottom: number,
    readonly left = 58,
  ) {
    this.right = width - 20;
    this.mostColumns = Math.floor((this.right - left) / NARROWEST_COLUMN);
  }

  label(x: number, y: number, text: string, anchor = "middle", className = ""): SVGElement {
    const label = svg("text", { x, y, "text-anchor": anchor, class: className }, text);
    this.texts.push(label);
    return label;
  }

  line(x1: number, y1: number, x2: number, y2: number, className = "grid"): void {
    this.shapes.push(svg("line", { x1, y1, x2, y2, class: className }));
  }

  box(x: number, y: number, width: number, height: number, className: string, tip?: string): void {
    this.shapes.push(svg("rect", { x, y, width, height, class: className }, ...(tip ? [svg("title", {}, tip)] : [])));
  }

  /** Makes the last shape's whole column take a click, since a thin or short bar is no target for a finger. */
  choosable(centre: number, pitch: number, tip: string, onClick: () => void): void {
    this.box(centre - pitch / 2, this.top, pitch, this.bottom - this.top, "target");
    const column = svg("g", { class: "choosable" }, svg("title", {}, tip), ...this.shapes.splice(-2).reverse());
    column.addEventListener("click", onClick);
    this.shapes.push(column);
  }

  /** Marks a place, and names it at the top, on the side that has more room. */
  pointer(x: number, y: number, text: string, tone: string): void {
    const isLate = x > this.width / 2;
    this.line(x, 4, x, y, `pointer ${tone}`);
    this.label(x + (isLate ? -6 : 6), 15, text, isLate ? "end" : "start", tone);
  }

  /** Names the two ends of the foot. */
  ends(first: string, last: string): void {
    this.label(this.left, this.bottom + 17, clipped(first, this.width / 18), "start");
    this.label(this.right, this.bottom + 17, clipped(last, this.width / 18), "end");
  }

  /** A line across the chart, with its value before it. */
  level(y: number, text: string): SVGElement {
    this.line(this.left - 4, y, this.right, y);
    return this.label(this.left - 7, y + 4, text, "end");
  }

  /** Draws an upright axis of powers of two, and gives the place of an exponent on it. */
  powersUp(low: number, high: number): Scale {
    const y = linear(low, high, this.bottom, this.top);
    for (const power of ticks(low, high, this.bottom - this.top, GAP.upright))
      this.level(y(power), "2").append(exponent(power));
    return y;
  }

  /** The same along the foot, with each power's value under it. */
  powersAlong(low: number, high: number): Scale {
    const x = linear(low, high, this.left, this.right);
    for (const power of ticks(low, high, this.right - this.left, GAP.level)) {
      this.line(x(power), this.top, x(power), this.bottom + 4);
      this.label(x(power), this.bottom + 19, "2").append(exponent(power));
      this.label(x(power), this.bottom + 33, figure(2 ** power), "middle", "faint");
    }
    return x;
  }

  /** Shares the width out. With more items than there is room for, a column stands for several neighbours. */
  columns<T>(all: T[]): { items: T[]; centre: number; pitch: number }[] {
    const each = Math.ceil(all.length / this.mostColumns);
    const x = linear(0, all.length, this.left, this.right);
    return Array.from({ length: Math.ceil(all.length / each) }, (_, index) => {
      const [from, to] = [index * each, (index + 1) * each];
      return { items: all.slice(from, to), centre: (x(from) + x(to)) / 2, pitch: x(to) - x(from) };
    });
  }

  /** `foot` is the height of what is drawn under the axis. */
  picture(foot: number, description: string): SVGElement {
    const [width, height] = [this.width, this.bottom + foot];
    const attributes = { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description };
    return svg("svg", attributes, ...this.shapes, ...this.texts);
  }
}

function exponent(power: number): SVGElement {
  return svg("tspan", { dy: -5, class: "exponent" }, String(power).replace("-", "−"));
}

/** The four zones, each from one edge to the next. */
export function zoneRanges({ subnormal, normal, overflow }: Zones): { name: string; from: number; to: number }[] {
  const edges = [-Infinity, subnormal, normal, overflow, Infinity];
  return ZONE_NAMES.map((name, index) => ({ name, from: edges[index], to: edges[index + 1] }));
}

export type Key = [sample: SVGElement, text: string];

export function swatch(className: string, text: string): Key {
  return [svg("rect", { width: 24, height: 12, class: className }), text];
}

export function stroke(className: string, text: string): Key {
  return [svg("path", { d: "M0 6h24", class: className }), text];
}

export function legend(keys: Key[]): HTMLElement {
  const items = keys.map(([sample, text]) =>
    html("span", {}, svg("svg", { width: 24, height: 12, "aria-hidden": "true" }, sample), text),
  );
  return html("div", { class: "legend" }, ...items);
}

export function zoneLegend(): HTMLElement {
  return legend(ZONE_NAMES.map((name) => swatch(`zone ${name}`, name)));
}

/** Hatching tells the zones apart for someone who cannot use their colours. The stylesheet refers to these. */
export function hatchings(): SVGElement {
  const hatching = (name: string, path: string, thickness = 0.7): SVGElement =>
    svg(
      "pattern",
      { id: `${name}-hatching`, width: 6, height: 6, patternUnits: "userSpaceOnUse", class: name },
      svg("rect", { width: 6, height: 6 }),
      svg("path", { d: path, "stroke-width": thickness }),
    );
  const patterns = [
    hatching("underflow", "M3 3h.01", 1.6),
    hatching("subnormal", "M-1 7 7-1M-1 1 1-1M5 7 7 5"),
    hatching("overflow", "M-1 7 7-1M-1-1 7 7"),
  ];
  return svg("svg", { width: 0, height: 0, display: "block", "aria-hidden": "true" }, svg("defs", {}, ...patterns));
}
