/** Findings about masks and constants, which need other treatment than the weights. */

import { fits } from "../../measure/stats.js";
import { type Cast, castLabel } from "../../numerics/casts.js";
import { FP16, FP32 } from "../../numerics/formats.js";
import { figure, listed } from "../../support/text.js";
import { GRAPH_CONSTANTS, overflowsOrVanishes } from "../constants.js";
import { octavesOf } from "../estimates.js";
import { isGradient } from "../roles.js";
import type { Tensor } from "../schema.js";
import type { Situation } from "../situation.js";
import { recommend } from "./choice.js";
import { foldedList, type Rule } from "./wording.js";

/** What code fills a mask with: a type's lowest value, JAX's share of it, or a round number that is low enough. */
const MASK_CONSTANTS = [
  FP32.max,
  0.7 * FP32.max,
  Number.MAX_VALUE,
  FP16.max,
  2 ** 32,
  1e4,
  5e4,
  1e9,
  1e10,
  1e12,
  1e15,
  1e20,
  1e30,
  1e38,
];
/** Real values do not leave this many octaves empty below their largest. */
const MASK_GAP = 4;

function isNearMaskConstant(amax: number): boolean {
  return MASK_CONSTANTS.some((constant) => Math.abs(amax / constant - 1) < 0.01);
}

function isMask(tensor: Tensor, casts: readonly Cast[]): boolean {
  const overflowing = casts.filter(({ id }) => tensor.casts[id].verdict === "overflow");
  const amaxIsPositive = ({ id }: Cast): boolean => tensor.casts[id].firstOverflow?.value === tensor.maxAbs;
  if (overflowing.length === 0 || overflowing.some(amaxIsPositive)) return false;
  const [next, top] = [-Infinity, ...octavesOf(tensor)].slice(-2);
  return top - next > MASK_GAP;
}

export function masksAmong({ tensors, casts }: Situation): Tensor[] {
  return tensors.filter(
    (tensor) => isNearMaskConstant(tensor.maxAbs) && !tensor.estimated && !isGradient(tensor) && isMask(tensor, casts),
  );
}

export const maskValue: Rule = (situation) => {
  const masks = masksAmong(situation);
  return (
    masks.length > 0 &&
    `The values that overflow in ${foldedList(masks)} stand apart from the rest, at -${figure(masks[0].maxAbs)}, as a mask's do. ` +
      "If that is what they are, fill it with the narrow type's own lowest value: torch.finfo(dtype).min. " +
      "To judge the rest alone, leave it out with --exclude."
  );
};

/** In the cast that is advised, or else the first. */
export function constantsOutOfRange(situation: Situation): { cast: Cast; tensors: Tensor[] } {
  const advised = recommend(situation)?.cast;
  const cast = situation.casts.find(({ id }) => id === advised) ?? situation.casts[0];
  const tensors = [...situation.constants.keys()].filter(
    ({ casts }) => !fits(casts[cast.id].verdict) && overflowsOrVanishes(casts[cast.id]),
  );
  return { cast, tensors };
}

export const constantOutOfRange: Rule = (situation) => {
  const { cast, tensors } = constantsOutOfRange(situation);
  const large = tensors.filter(({ casts }) => casts[cast.id].overflow > 0);
  const small = tensors.filter(({ casts }) => casts[cast.id].overflow === 0);
  const masks = masksAmong(situation).filter((mask) => large.includes(mask));
  const others = large.filter((tensor) => !masks.includes(tensor));
  const label = castLabel(cast.id);
  const sentences: string[] = [];
  if (masks.length > 0)
    sentences.push(`Clamp ${foldedList(masks, 2)} to -${figure(cast.format.max)}: the mask overflows ${label}.`);
  if (others.length > 0) sentences.push(`Keep ${foldedList(others, 2)} wide: a value overflows ${label}.`);
  if (small.length > 0) sentences.push(`Keep ${foldedList(small, 2)} wide: a value becomes zero in ${label}.`);
  return sentences.join(" ");
};

/** With their kinds. A graph has hundreds of literals such as 0.5 or √2, whose ordinary rounding is no news. */
export function changedConstants({ constants, casts }: Situation): [Tensor, string][] {
  const isChanged = (tensor: Tensor, kind: string): boolean =>
    casts.some(({ id }) => {
      const { verdict, overflow } = tensor.casts[id];
      return kind === GRAPH_CONSTANTS ? verdict === "degraded" && overflow === 0 : verdict !== "exact";
    });
  return [...constants].filter(([tensor, kind]) => kind !== "masks" && isChanged(tensor, kind));
}

export const keepConstantWide: Rule = (situation) => {
  const changed = changedConstants(situation);
  if (changed.length === 0) return false;
  const constants = changed.map(([tensor]) => tensor);
  const kinds = listed([...new Set(changed.map(([, kind]) => kind))]);
  return (
    `Keep ${foldedList(constants, 2)} as stored. They look like ${kinds}, where a small error is not a small ` +
    "error in the model."
  );
};
