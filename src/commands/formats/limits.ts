/** What `formats` says of a cast. */
import { type Cast, type CastSummary, summaryOf, unitRoundoff } from "../../numerics/casts.js";
import { edgesOf } from "../../numerics/rounder.js";
import { isPerRow, isPerTensor } from "../../numerics/scaling.js";

export interface FormatLimits extends CastSummary {
  /** A scaled cast's figures are those of its element. */
  exponentBits: number;
  fractionBits: number;
  max: number;
  minNormal: number;
  minSubnormal: number;
  unitRoundoff: number;
  overflowEdge: number;
  underflowEdge: number;
  hasInf: boolean;
  hasNaN: boolean;
  /** What shares a scale: so many values of a row, a tile such as "128x128", a row or the tensor. */
  scaledPer: number | `${number}x${number}` | "row" | "tensor" | null;
}

function scaledPer(cast: Cast): FormatLimits["scaledPer"] {
  if (isPerTensor(cast)) return "tensor";
  if (isPerRow(cast)) return "row";
  if (!cast.scaling) return null;
  const { rows, columns } = cast.scaling;
  return rows === 1 ? columns : `${rows}x${columns}`;
}

export function limitsOf(cast: Cast): FormatLimits {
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
