/** What the casts do to masks and constants, which need other treatment than the weights. */

import { type CastStats, fits, type Stats } from "../measure/stats.js";
import type { ConstantKind } from "../model/constants.js";
import type { Cast } from "../numerics/casts.js";
import { FP16, FP32 } from "../numerics/formats.js";
import { octavesOf } from "./estimates.js";
import { isGradient } from "./roles.js";
import type { Tensor } from "./schema.js";
import { overflowsOrVanishes, type Selection } from "./selection.js";

export interface ConstantLosses {
  /** The tensors whose values that overflow look like a mask's. */
  readonly masks: readonly Tensor[];
  /** The constants that overflow or vanish in the cast that is advised, or else in the first. */
  readonly outOfRange: { readonly cast: Cast; readonly tensors: readonly Tensor[] };
  /** Those that some cast rounds. */
  readonly changedConstants: ReadonlyMap<Tensor, ConstantKind>;
}

/** What code fills a mask with: a type's lowest value, JAX's share of it, or a round number that is low enough. */
const LOWEST_VALUES = [FP32.max, 0.7 * FP32.max, Number.MAX_VALUE, FP16.max];
const MASK_CONSTANTS = [...LOWEST_VALUES, 2 ** 32, 1e4, 5e4, 1e9, 1e10, 1e12, 1e15, 1e20, 1e30, 1e38];
/** Real values do not leave this many powers of two empty below their largest. */
const MASK_GAP = 4;

function isMask(tensor: Tensor, casts: readonly Cast[]): boolean {
  if (tensor.estimated || isGradient(tensor)) return false;
  if (!MASK_CONSTANTS.some((constant) => Math.abs(tensor.maxAbs / constant - 1) < 0.01)) return false;
  const overflowing = casts.filter(({ id }) => tensor.casts[id].verdict === "overflow");
  const amaxIsPositive = ({ id }: Cast): boolean => tensor.casts[id].firstOverflow?.value === tensor.maxAbs;
  if (overflowing.length === 0 || overflowing.some(amaxIsPositive)) return false;
  const [next, top] = [-Infinity, ...octavesOf(tensor)].slice(-2);
  return top - next > MASK_GAP;
}

/** A graph has hundreds of literals such as 0.5 or √2, whose ordinary rounding is no news. */
function isChanged({ verdict, overflow }: CastStats, kind: ConstantKind): boolean {
  if (kind === "mask") return false;
  return kind === "literal" ? verdict === "degraded" && overflow === 0 : verdict !== "exact";
}

export function constantLosses({ tensors, casts, constants }: Selection, total: Stats, cast: Cast): ConstantLosses {
  const overflows = casts.some(({ id }) => total.casts[id].verdict === "overflow");
  const isLost = ({ casts: { [cast.id]: stats } }: Tensor): boolean =>
    !fits(stats.verdict) && overflowsOrVanishes(stats);
  return {
    masks: overflows ? tensors.filter((tensor) => isMask(tensor, casts)) : [],
    outOfRange: { cast, tensors: [...constants.keys()].filter(isLost) },
    changedConstants: new Map(
      [...constants].filter(([tensor, kind]) => casts.some(({ id }) => isChanged(tensor.casts[id], kind))),
    ),
  };
}
