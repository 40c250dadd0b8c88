/** Damage against bits, as SVG. Places are percentages, so that text keeps its size at any width with no script. */

import { escapeMarkup } from "../../output/markup.js";
import { percent } from "../../support/text.js";
import type { Plan } from "./schema.js";
import { bitsText, type Point } from "./view.js";

/** Below this share the curve is flat to the eye, and drawing on would squeeze the part that is chosen from. */
const FLAT_BELOW = 0.03;
const MOST_POINTS = 400;
const TICK_STEPS = [0.25, 0.5, 1, 2, 4, 8];
const MOST_TICKS = 9;

export function curveChart({ frontier, bits, damage }: Plan): string {
  const flat = frontier.find((point) => point.damage < FLAT_BELOW && point.bits >= (bits ?? 0));
  const [first] = frontier;
  const lastBits = (flat ?? frontier[frontier.length - 1]).bits;
  const step = TICK_STEPS.find((size) => (lastBits - first.bits) / size < MOST_TICKS - 1) ?? MOST_TICKS;
  const low = Math.floor(first.bits / step) * step;
  const high = Math.max(Math.ceil(lastBits / step) * step, low + step);
  const xOf = (value: number): string => ((100 * (value - low)) / (high - low)).toFixed(2);
  const yOf = (share: number): string => (100 * (1 - share)).toFixed(2);

  const across = [0, 0.25, 0.5, 0.75, 1].map(
    (share) =>
      `<line class="grid" x1="0" x2="100%" y1="${yOf(share)}%" y2="${yOf(share)}%"/>` +
      `<text x="-8" y="${yOf(share)}%" dy="4" text-anchor="end">${100 * share}%</text>`,
  );
  const ticks = Array.from({ length: (high - low) / step + 1 }, (_, index) => low + index * step).map(
    (tick) => `<text x="${xOf(tick)}%" y="100%" dy="18" text-anchor="middle">${tick}</text>`,
  );
  const every = Math.ceil(frontier.length / MOST_POINTS);
  const drawn = frontier.filter((_, index) => index % every === 0 || index === frontier.length - 1);
  const line = drawn.map((point) => `${xOf(point.bits)},${yOf(point.damage)}`).join(" ");
  const markOf = (point: Point): string => {
    const place = { x: `${xOf(point.bits)}%`, y: `${yOf(point.damage)}%` };
    const side = point.bits < (low + high) / 2 ? 'dx="10"' : 'dx="4" text-anchor="end"';
    return (
      `<line class="recommended" x1="${place.x}" x2="${place.x}" y1="${place.y}" y2="100%"/>` +
      `<circle class="chosen" cx="${place.x}" cy="${place.y}" r="6"/>` +
      `<text class="strong" x="${place.x}" y="${place.y}" dy="-11" ${side}>${bitsText(point.bits)} bits: ${escapeMarkup(percent(point.damage))}</text>`
    );
  };
  return `<div class="frontier"><svg role="img" aria-label="The least damage at each average number of bits">${across.join("")}${ticks.join("")}
<text x="50%" y="100%" dy="38" text-anchor="middle">Bits a value, scales included</text>
<svg viewBox="0 0 100 100" preserveAspectRatio="none"><polyline class="curve good" vector-effect="non-scaling-stroke" points="${line}"/></svg>
${bits !== null && damage !== null ? markOf({ bits, damage }) : ""}</svg></div>`;
}
