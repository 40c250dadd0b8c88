/** A plan's curve, as SVG. Places are percentages, so that text keeps its size at any width with no script. */

import { castLabel } from "../../numerics/casts.js";
import { escapeMarkup } from "../../output/markup.js";
import { byteSize, percent } from "../../support/text.js";
import type { Plan } from "./schema.js";
import { chosenBits, limitText } from "./shares.js";

/** `place` gives a share of the axis, from its low end. */
interface Axis {
  place(value: number): number;
  ticks: [value: number, label: string][];
}

type Point = [x: number, y: number];
type Mark = [...Point, label: string];

interface Chart {
  label: string;
  across: Axis & { title: string };
  up: Axis;
  line: Point[];
  chosen?: Mark;
  others?: Mark[];
  limit?: number;
}

/** Below this share the curve is flat to the eye, and drawing on would squeeze the part that is chosen from. */
const FLAT_BELOW = 0.03;
const MOST_POINTS = 400;
const MOST_STEPS = 7;
/** Errors more than this many powers of ten below the largest are drawn on the axis. */
const MOST_DECADES = 4;
const BYTE_UNITS = ["Bytes", "KiB", "MiB", "GiB", "TiB"];

function linearAxis(title: string, least: number, most: number): Chart["across"] {
  const rough = (most - least || 1) / MOST_STEPS;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * ([1, 2, 5].find((size) => size * decade >= rough) ?? 10);
  const first = Math.floor(least / step);
  const steps = Math.max(Math.ceil(most / step) - first, 1);
  const values = Array.from({ length: steps + 1 }, (_, index) => Number(((first + index) * step).toPrecision(12)));
  const place = (value: number): number => (value / step - first) / steps;
  return { title, place, ticks: values.map((value) => [value, String(value)]) };
}

function errorAxis(errors: number[]): Axis {
  const powers = errors.filter((error) => error > 0).map(Math.log10);
  const top = Math.ceil(powers.length > 0 ? Math.max(...powers) : 0);
  const decades = Math.min(Math.max(top - Math.floor(Math.min(...powers)), 1), MOST_DECADES);
  const values = Array.from({ length: decades + 1 }, (_, index) => 10 ** (top - index));
  return {
    place: (error) => Math.max(1 - (top - Math.log10(error)) / decades, 0),
    ticks: values.map((value) => [value, limitText(value)]),
  };
}

function thinned(points: Point[]): Point[] {
  const every = Math.ceil(points.length / MOST_POINTS);
  return points.filter((_, index) => index % every === 0 || index === points.length - 1);
}

function chartMarkup({ label, across, up, line, chosen, others = [], limit }: Chart): string {
  const xOf = (value: number): string => (100 * across.place(value)).toFixed(2);
  const yOf = (value: number): string => (100 * (1 - up.place(value))).toFixed(2);
  const rule = (name: string, y: number): string =>
    `<line class="${name}" x1="0" x2="100%" y1="${yOf(y)}%" y2="${yOf(y)}%"/>`;
  /** A falling curve leaves room above a point on its right, and below it on its left. */
  const markOf = ([x, y, text]: Mark, name: string): string => {
    const isLeft = across.place(x) < 0.7;
    const isAbove = name === "chosen" || up.place(y) < 0.1;
    const side = `dy="${isAbove ? -11 : 18}" ${isLeft ? 'dx="8"' : 'dx="4" text-anchor="end"'}`;
    return (
      `<circle class="${name}" cx="${xOf(x)}%" cy="${yOf(y)}%" r="${name === "chosen" ? 6 : 4}"/>` +
      `<text class="mark${name === "chosen" ? " strong" : ""}" x="${xOf(x)}%" y="${yOf(y)}%" ${side}>${escapeMarkup(text)}</text>`
    );
  };
  const corners = thinned(line).map(([x, y]) => `${xOf(x)},${yOf(y)}`);
  const parts = [
    ...up.ticks.map(
      ([y, text]) => `${rule("grid", y)}<text x="-8" y="${yOf(y)}%" dy="4" text-anchor="end">${text}</text>`,
    ),
    ...across.ticks.map(([x, text]) => `<text x="${xOf(x)}%" y="100%" dy="18" text-anchor="middle">${text}</text>`),
    `<text x="50%" y="100%" dy="38" text-anchor="middle">${across.title}</text>`,
    `<svg viewBox="0 0 100 100" preserveAspectRatio="none"><polyline class="curve good" vector-effect="non-scaling-stroke" points="${corners.join(" ")}"/></svg>`,
  ];
  if (limit !== undefined)
    parts.push(rule("limit", limit), `<text x="100%" y="${yOf(limit)}%" dy="-5" text-anchor="end">limit</text>`);
  parts.push(...others.map((mark) => markOf(mark, "uniform")));
  if (chosen) parts.push(markOf(chosen, "chosen"));
  return `<div class="frontier"><svg role="img" aria-label="${label}">${parts.join("\n")}</svg></div>`;
}

export function damageChart(plan: Plan): string {
  const { frontier, bits, damage } = plan;
  const flat = frontier.find((point) => point.damage < FLAT_BELOW && point.bits >= (bits ?? 0));
  const { bits: lastBits } = flat ?? frontier[frontier.length - 1];
  return chartMarkup({
    label: "The least damage at each average number of bits",
    across: linearAxis("Bits a value, scales included", frontier[0].bits, lastBits),
    up: { place: (share) => share, ticks: [0, 0.25, 0.5, 0.75, 1].map((share) => [share, limitText(share)]) },
    line: frontier.map((point) => [point.bits, point.damage]),
    chosen:
      bits === null || damage === null ? undefined : [bits, damage, `${chosenBits(plan)} bits: ${percent(damage)}`],
  });
}

export function errorChart({ frontier, bytes, outputError, maxOutputError, program }: Plan): string {
  const power = Math.min(Math.floor(Math.log2(frontier[0].bytes ?? 1) / 10), BYTE_UNITS.length - 1);
  const unit = 1024 ** power;
  /** What broke has no place. */
  const marksOf = (name: string, size: number, error: number | null): Mark[] =>
    error === null ? [] : [[size / unit, error, `${name}: ${percent(error)}`]];
  const line = frontier.map((point): Point => [(point.bytes ?? 0) / unit, point.outputError ?? 0]);
  const others = (program?.uniform ?? []).flatMap((one) => marksOf(castLabel(one.cast), one.bytes, one.outputError));
  const chosen = bytes === null ? [] : marksOf(byteSize(bytes), bytes, outputError?.measured ?? null);
  const points = [...thinned(line), ...others, ...chosen];
  const sizes = points.map(([x]) => x);
  return chartMarkup({
    label: "The output error at each size",
    across: linearAxis(`${BYTE_UNITS[power]} for the whole model`, Math.min(...sizes), Math.max(...sizes)),
    up: errorAxis([...points.map(([, y]) => y), maxOutputError ?? 0]),
    line,
    chosen: chosen[0],
    others,
    limit: maxOutputError,
  });
}
