import type { ScaleCurve } from "../report/html/page-data.js";
import { box, label, legend, line, linear, picture, powerLabel, ticks } from "./chart.js";
import { svg } from "./dom.js";

const LEFT = 58;
const TOP = 26;
const BOTTOM = 216;
const HEIGHT = 258;
const SERIES = ["underflow", "subnormal", "overflow"] as const;
/** The axis is logarithmic, since one overflow is too many. Smaller shares are drawn at this power of ten. */
const LOWEST_DECADE = -6;

export function scaleChart({ points, window, log2Given }: ScaleCurve, width: number): Element[] {
  const low = points[0].k;
  const high = points[points.length - 1].k;
  const x = linear(low, high, LEFT, width - 20);
  const decade = linear(LOWEST_DECADE, 0, BOTTOM - 24, TOP);
  const y = (share: number): number => (share === 0 ? BOTTOM : decade(Math.log10(share)));

  const levels: [number, string][] = [
    [1, "100%"],
    [1e-2, "1%"],
    [1e-4, "0.01%"],
    [1e-6, "≤1 ppm"],
    [0, "none"],
  ];
  const grid = levels.flatMap(([share, text]) => [
    line(LEFT, y(share), x(high), y(share)),
    label(LEFT - 6, y(share) + 4, text, "end"),
  ]);
  const axis = ticks(low, high, width - LEFT, 48).flatMap((k) => [
    line(x(k), BOTTOM, x(k), BOTTOM + 5, "axis"),
    powerLabel(x(k), BOTTOM + 21, k),
  ]);
  const band = window
    ? [
        box(x(window.log2Min), TOP, Math.max(x(window.log2Max) - x(window.log2Min), 2), BOTTOM - TOP, "window"),
        line(x(window.log2Recommended), TOP - 6, x(window.log2Recommended), BOTTOM, "recommended"),
        label(x(window.log2Recommended), TOP - 11, `2^${window.log2Recommended}`, "middle", "strong"),
      ]
    : [];
  const isGivenApart = log2Given !== undefined && log2Given !== window?.log2Recommended;
  const given = isGivenApart ? [line(x(log2Given), TOP, x(log2Given), BOTTOM, "pointer")] : [];
  const curves = SERIES.map((name) =>
    svg("polyline", {
      class: `curve ${name}`,
      points: points.map((point) => `${x(point.k)},${y(point[name])}`).join(" "),
    }),
  );
  const title = label((LEFT + width) / 2, HEIGHT - 4, "loss scale", "middle", "faint");
  const samples = SERIES.map((name): [SVGElement, string] => [line(0, 6, 24, 6, `curve ${name}`), name]);
  if (window)
    samples.push([box(0, 0, 24, 12, "window"), "window"], [line(12, 0, 12, 12, "recommended"), "best fixed scale"]);
  if (isGivenApart) samples.push([line(12, 0, 12, 12, "pointer"), "--scale"]);
  const description = "Underflow, subnormals and overflow in FP16 against the loss scale";
  const parts = [...band, ...grid, ...axis, ...given, ...curves, title];
  return [picture(width, HEIGHT, description, parts), legend(samples)];
}
