import { castLabel } from "../../numerics/casts.js";
import { type Style, sections, table } from "../../output/terminal/layout.js";
import { digits, figure, printable, scaleText } from "../../support/text.js";
import type { Explanation } from "./explanation.js";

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
