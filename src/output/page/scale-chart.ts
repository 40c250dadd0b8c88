import type { ScaleCurve } from "../report/html/page-data.js";
import { legend, linear, Plot, stroke, swatch } from "./chart.js";
import { svg } from "./dom.js";

const SERIES = ["underflow", "subnormal", "overflow"] as const;
/** The axis is logarithmic, since one overflow is too many. Smaller shares are drawn at this power of ten. */
const LOWEST_DECADE = -6;
const LEVELS = { "100%": 1, "1%": 1e-2, "0.01%": 1e-4, "≤1 ppm": 1e-6, none: 0 };

export function scaleChart({ points, window, log2Given }: ScaleCurve, width: number): Element[] {
  const plot = new Plot(width, 26, 216);
  const { left, right, top, bottom } = plot;
  const x = plot.powersAlong(points[0].k, points[points.length - 1].k);
  const decade = linear(LOWEST_DECADE, 0, bottom - 24, top);
  const y = (share: number): number => (share === 0 ? bottom : decade(Math.log10(share)));
  for (const [text, share] of Object.entries(LEVELS)) plot.level(y(share), text);
  plot.label((left + right) / 2, bottom + 50, "loss scale", "middle", "faint");

  const keys = SERIES.map((name) => stroke(`curve ${name}`, name));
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
  for (const name of SERIES) {
    const places = points.map((point) => `${x(point.k)},${y(point[name])}`);
    plot.shapes.push(svg("polyline", { class: `curve ${name}`, points: places.join(" ") }));
  }
  return [plot.picture(54, "Underflow, subnormals and overflow in FP16 against the loss scale"), legend(keys)];
}
