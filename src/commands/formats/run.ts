import { castLabel } from "../../numerics/casts.js";
import { FORMAT_NAMES } from "../../numerics/formats.js";
import { castsOf, castWarnings, listOf, type Options } from "../../options/common.js";
import { type Style, sections, table, wrapped } from "../../output/terminal/layout.js";
import { digits, figure, scaleText } from "../../support/text.js";
import type { Outcome } from "../spec.js";
import { type FormatLimits, limitsOf } from "./limits.js";

function power(value: number): string {
  return value >= 0.125 ? String(value) : `${scaleText(value)} (${figure(value)})`;
}

function overflowResult({ scaledPer, saturate, rounding, hasNaN, hasInf }: FormatLimits): string {
  if (scaledPer !== null || saturate || rounding === "toward-zero" || !hasNaN) return "clamps";
  return hasInf ? "Inf" : "NaN";
}

function renderFormats(casts: FormatLimits[], style: Style): Iterable<string> {
  const rows = casts.map((cast) => [
    castLabel(cast.id),
    digits(cast.bitsPerValue, 4),
    cast.exponentBits === 0 ? "integer" : `E${cast.exponentBits}M${cast.fractionBits}`,
    digits(cast.max, cast.max > 1e9 ? 4 : 9),
    power(cast.minNormal),
    cast.exponentBits === 0 ? "none" : power(cast.minSubnormal),
    scaleText(cast.unitRoundoff),
    overflowResult(cast),
  ]);
  const scaled = casts
    .filter(({ scaledPer }) => scaledPer !== null)
    .map(({ id, scaledPer }) => `${castLabel(id)} ${scaledPer}`);
  const notes = [
    "eXmY is any other IEEE-style layout, such as e8m12. Options follow a colon: nearest-even, nearest-away, toward-zero, saturate, ftz, per-tensor, per-row, group-<n>, block-<n>, and round-up for MX.",
  ];
  if (scaled.length > 0) {
    notes.unshift(`A scaled cast shows its element's limits. The values that share a scale: ${scaled.join(", ")}.`);
  }
  return sections(
    table(
      ["Format", "Bits", "Layout", "Largest", "Smallest normal", "Smallest subnormal", "Roundoff", "Overflow"],
      rows,
      style,
    ),
    notes.flatMap((note) => wrapped(note, style.width).map(style.paint.dim)),
  );
}

export function run(named: string[], options: Options): Outcome {
  const selected = [...named, ...listOf(options.formats)];
  const casts = castsOf({ ...options, formats: selected.length > 0 ? selected : FORMAT_NAMES });
  const data = { warnings: castWarnings(casts), casts: casts.map(limitsOf) };
  return { data, render: (style) => renderFormats(data.casts, style) };
}
