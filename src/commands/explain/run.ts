import { castLabel } from "../../numerics/casts.js";
import { parseNumber } from "../../numerics/literals.js";
import { castsOf, castWarnings, type Options, refuseScaled } from "../../options/common.js";
import { parseScale } from "../../options/quantities.js";
import { type Style, sections, table } from "../../output/terminal/layout.js";
import { InputError } from "../../support/errors.js";
import { digits, figure, printable, quoted, scaleText } from "../../support/text.js";
import type { Outcome } from "../spec.js";
import { type Explanation, explainIn, jsonNumber } from "./explanation.js";

function renderExplanation({ values, scale }: Explanation, style: Style): Iterable<string> {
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

export function run(texts: string[], options: Options): Outcome {
  const casts = castsOf(options);
  const scale = parseScale(options.scale ?? 1, "--scale");
  refuseScaled(casts);
  const values = texts.map((input) => {
    const value = parseNumber(input);
    if (value === undefined)
      throw new InputError(`${quoted(input)} is not a number.\nWrite it as 0.1, -1e-8, 0x1p-32, 2^-24, inf or nan.`);
    const spellsZero = !/[1-9a-f]/i.test(input.replace(/^[^\d.]*(0x[^p]*|[^e]*).*/i, "$1").replace(/^0x/i, ""));
    if (value === 0 ? !spellsZero : !Number.isFinite(value) && /\d/.test(input)) {
      throw new InputError(`${quoted(input)} is beyond the range of float64, and so of every format.`);
    }
    return {
      input,
      value: jsonNumber(value),
      casts: Object.fromEntries(casts.map((cast) => [cast.id, explainIn(cast, value * scale)])),
    };
  });
  const data = { scale, warnings: castWarnings(casts), values };
  return { data, render: (style) => renderExplanation(data, style) };
}
