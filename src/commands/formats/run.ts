import { FORMAT_NAMES } from "../../numerics/formats.js";
import { type CastOptions, castsOf, castWarnings, listOf } from "../../options/common.js";
import type { Warning } from "../../support/errors.js";
import { type FormatLimits, limitsOf } from "./limits.js";

export function formats(
  named: readonly string[],
  options: CastOptions,
): { warnings: Warning[]; casts: FormatLimits[] } {
  const selected = [...named, ...listOf(options.formats)];
  const casts = castsOf({
    ...options,
    formats: selected.length > 0 ? selected : FORMAT_NAMES,
  });
  return { warnings: castWarnings(casts), casts: casts.map(limitsOf) };
}
