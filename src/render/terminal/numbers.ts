/** The `formats` and `explain` commands in the terminal. */
import { castLabel } from "../../numerics/casts.js";
import type { Explanation, JsonNumber } from "../../numerics/explanation.js";
import type { FormatLimits } from "../../numerics/format-limits.js";
import { figure, printable, scaleText } from "../../support/text.js";
import { type Style, sections, table, wrapped } from "./layout.js";

function digits(value: JsonNumber | null, most: number): string {
  if (typeof value !== "number") return value?.replace("inity", "") ?? "none";
  if (Object.is(value, -0)) return "-0";
  const rounded = Number(value.toPrecision(most));
  const size = Math.abs(rounded);
  return (size !== 0 && (size < 1e-3 || size >= 1e9) ? rounded.toExponential() : String(rounded)).replace("e+", "e");
}

function power(value: number): string {
  return value >= 0.125 ? String(value) : `${scaleText(value)} (${figure(value)})`;
}

function overflowResult({ scaledPer, saturate, rounding, hasNaN, hasInf }: FormatLimits): string {
  if (scaledPer !== null || saturate || rounding === "toward-zero" || !hasNaN) return "clamps";
  return hasInf ? "Inf" : "NaN";
}

export function renderFormats({ casts }: { casts: FormatLimits[] }, style: Style): Iterable<string> {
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

export function renderExplanation({ values, scale }: Explanation, style: Style): Iterable<string> {
  return sections(
    ...values.map(({ input, value, casts }) => {
      const rows = Object.entries(casts).map(([id, { result, outcome, hex, bits, below, above, error }]) => [
        castLabel(id),
        digits(result, 9),
        outcome,
        error === null && outcome === "non-finite" ? "" : figure(error),
        hex ?? "none",
        bits ?? "",
        `${digits(below, 9)} and ${digits(above, 9)}`,
      ]);
      const decimal = digits(value, 17);
      const title = `${printable(input)}${Number(input) === value ? "" : ` = ${decimal}`}${scale === 1 ? "" : `, times ${scaleText(scale)}`}`;
      return [
        style.paint.bold(title),
        ...table(["Format", "Result", "Outcome", "Error", "Hex", "Bits", "Neighbours"], rows, style),
      ];
    }),
  );
}
