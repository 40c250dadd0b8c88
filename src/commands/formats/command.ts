import { type Cast, castLabel, clamps, summaryOf, unitRoundoff } from "../../numerics/casts.js";
import { FORMAT_NAMES, isIntegerFormat } from "../../numerics/formats.js";
import { edgesOf } from "../../numerics/rounder.js";
import { isPerRow, isPerTensor } from "../../numerics/scaling.js";
import { castsOf, castWarnings, listOf } from "../../options/common.js";
import * as flags from "../../options/flags.js";
import { type Style, sections, table, wrapped } from "../../output/terminal/layout.js";
import { digits, figure, scaleText } from "../../support/text.js";
import type { CommandSpec } from "../spec.js";

const HEADINGS = [
  "Format",
  "Bits",
  "Layout",
  "Largest",
  "Smallest normal",
  "Smallest subnormal",
  "Roundoff",
  "Overflow",
];

/** What shares a scale: so many values of a row, a tile such as "128x128", a row or the tensor. */
function scaledPer(cast: Cast): number | string | null {
  if (isPerTensor(cast)) return "tensor";
  if (isPerRow(cast)) return "row";
  if (!cast.scaling) return null;
  const { rows, columns } = cast.scaling;
  return rows === 1 ? columns : `${rows}x${columns}`;
}

/** For JSON. A scaled cast's figures are those of its element. */
function limitsOf(cast: Cast): object {
  const { exponentBits, fractionBits, max, minNormal, minSubnormal, specials } = cast.format;
  const edges = edgesOf(cast);
  return {
    ...summaryOf(cast),
    exponentBits,
    fractionBits,
    max,
    minNormal,
    minSubnormal,
    unitRoundoff: unitRoundoff(cast),
    overflowEdge: edges.overflow.at,
    underflowEdge: edges.nonzero.at,
    hasInf: specials === "ieee",
    hasNaN: specials !== "none",
    scaledPer: scaledPer(cast),
  };
}

function power(value: number): string {
  return value >= 0.125 ? String(value) : `${scaleText(value)} (${figure(value)})`;
}

function rowOf(cast: Cast): string[] {
  const { format } = cast;
  const pastTheLargest = format.specials === "ieee" ? "Inf" : "NaN";
  return [
    castLabel(cast.id),
    digits(cast.bitsPerValue, 4),
    isIntegerFormat(format) ? "integer" : `E${format.exponentBits}M${format.fractionBits}`,
    digits(format.max, format.max > 1e9 ? 4 : 9),
    power(format.minNormal),
    isIntegerFormat(format) ? "none" : power(format.minSubnormal),
    scaleText(unitRoundoff(cast)),
    clamps(cast) ? "clamps" : pastTheLargest,
  ];
}

function renderFormats(casts: Cast[], style: Style): Iterable<string> {
  const scaled = casts.filter(({ scaling }) => scaling).map((cast) => `${castLabel(cast.id)} ${scaledPer(cast)}`);
  const notes = [
    "eXmY is any other IEEE-style layout, such as e8m12. Options follow a colon: nearest-even, nearest-away, toward-zero, saturate, ftz, per-tensor, per-row, group-<n>, block-<n>, and round-up for MX.",
  ];
  if (scaled.length > 0)
    notes.unshift(`A scaled cast shows its element's limits. The values that share a scale: ${scaled.join(", ")}.`);
  const noteLines = notes.flatMap((note) => wrapped(note, style.width));
  return sections(table(HEADINGS, casts.map(rowOf), style), noteLines.map(style.paint.dim));
}

export const FORMATS: CommandSpec = {
  arguments: { "[cast...]": "the default is every named format" },
  flags: { Formats: { ...flags.formats("all"), ...flags.BEHAVIOUR }, Output: flags.AS_JSON },
  examples: ["formats", "formats fp16 e8m12"],
  async run(named, options) {
    const selected = [...named, ...listOf(options.formats)];
    const casts = castsOf({ ...options, formats: selected.length > 0 ? selected : FORMAT_NAMES });
    const data = { warnings: castWarnings(casts), casts: casts.map(limitsOf) };
    return { data, render: (style) => renderFormats(casts, style) };
  },
};
