import { parseNumber } from "../../numerics/literals.js";
import { type CastOptions, castsOf, castWarnings, refuseScaled } from "../../options/common.js";
import { parseScale } from "../../options/quantities.js";
import { InputError } from "../../support/errors.js";
import { quoted } from "../../support/text.js";
import { type Explanation, explainIn, jsonNumber } from "./explanation.js";

export function explain(texts: readonly string[], options: CastOptions & { scale?: string }): Explanation {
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
  return { scale, warnings: castWarnings(casts), values };
}
