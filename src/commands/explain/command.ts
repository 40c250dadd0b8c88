import { castLabel } from "../../numerics/casts.js";
import { parseNumber } from "../../numerics/literals.js";
import { castsOf, castWarnings, refuseScaled } from "../../options/common.js";
import * as flags from "../../options/flags.js";
import { parseScale } from "../../options/quantities.js";
import { type Style, sections, table } from "../../output/terminal/layout.js";
import { InputError } from "../../support/errors.js";
import { digits, figure, printable, quoted, scaleText } from "../../support/text.js";
import type { CommandSpec } from "../spec.js";
import { type Explained, explainIn, type JsonNumber, jsonNumber } from "./explanation.js";

type Value = { input: string; value: JsonNumber; casts: Record<string, Explained> };

function parseValue(input: string): number {
  const value = parseNumber(input);
  if (value === undefined)
    throw new InputError(`${quoted(input)} is not a number.\nWrite it as 0.1, -1e-8, 0x1p-32, 2^-24, inf or nan.`);
  const spellsZero = !/[1-9a-f]/i.test(input.replace(/^[^\d.]*(0x[^p]*|[^e]*).*/i, "$1").replace(/^0x/i, ""));
  if (value === 0 ? !spellsZero : !Number.isFinite(value) && /\d/.test(input))
    throw new InputError(`${quoted(input)} is beyond the range of float64, and so of every format.`);
  return value;
}

function linesOf({ input, value, casts }: Value, scale: number, style: Style): string[] {
  const rows = Object.entries(casts).map(([id, { result, outcome, hex, bits, below, above, error }]) => [
    castLabel(id),
    digits(result, 9),
    outcome,
    outcome === "non-finite" ? "" : figure(error),
    hex ?? "none",
    bits ?? "",
    `${digits(below, 9)} and ${digits(above, 9)}`,
  ]);
  const decimal = Number(input) === value ? "" : ` = ${digits(value, 17)}`;
  const title = `${printable(input)}${decimal}${scale === 1 ? "" : `, times ${scaleText(scale)}`}`;
  const headings = ["Format", "Result", "Outcome", "Error", "Hex", "Bits", "Neighbours"];
  return [style.paint.bold(title), ...table(headings, rows, style)];
}

export const EXPLAIN: CommandSpec = {
  arguments: { "<value...>": "such as 0.1, -1e-8, 0x1p-32, 2^-24 or inf" },
  takesNumbers: true,
  flags: {
    Formats: { ...flags.formats(), ...flags.BEHAVIOUR, ...flags.scale("multiply by this first") },
    Output: flags.AS_JSON,
  },
  examples: ["explain 0.1 65520 -1e-8", "explain 2^-25 -f fp16,fp16:nearest-away"],
  async run(inputs, options) {
    const casts = castsOf(options);
    const scale = parseScale(options.scale ?? 1, "--scale");
    refuseScaled(casts);
    const values = inputs.map((input) => {
      const value = parseValue(input);
      const inEach = Object.fromEntries(casts.map((cast) => [cast.id, explainIn(cast, value * scale)]));
      return { input, value: jsonNumber(value), casts: inEach };
    });
    const data = { scale, warnings: castWarnings(casts), values };
    return { data, render: (style) => sections(...values.map((value) => linesOf(value, scale, style))) };
  },
};
