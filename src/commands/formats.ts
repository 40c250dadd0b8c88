import { type Cast, summaryOf, unitRoundoff } from "../numerics/casts.js";
import { BLOCK_FORMATS, FORMATS } from "../numerics/formats.js";
import { edgesOf } from "../numerics/rounder.js";
import type { Warning } from "../read/inputs.js";
import type { FormatLimits } from "../report/results.js";
import { type CastOptions, castsOf, castWarnings, listOf } from "./options.js";

function limitsOf(cast: Cast): FormatLimits {
  const { scaling, blockLength } = cast;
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
    scaledPer:
      scaling === null ? null : blockLength < Infinity ? blockLength : scaling === "per-row" ? "row" : "tensor",
  };
}

export function formats(
  named: readonly string[],
  options: CastOptions,
): { warnings: Warning[]; casts: FormatLimits[] } {
  const selected = [...named, ...listOf(options.formats)];
  const casts = castsOf({
    ...options,
    formats: selected.length > 0 ? selected : [...FORMATS, ...BLOCK_FORMATS].map(({ name }) => name),
  });
  return { warnings: castWarnings(casts), casts: casts.map(limitsOf) };
}
