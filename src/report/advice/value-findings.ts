/** Findings about the values themselves, and what the casts do to them. */

import { fits } from "../../measure/stats.js";
import { type Cast, castLabel, unitRoundoff } from "../../numerics/casts.js";
import { headroom } from "../../numerics/rounder.js";
import { isPerTensor } from "../../numerics/scaling.js";
import { greatest, sumOf } from "../../support/collections.js";
import { counted, figure, grouped, listed } from "../../support/text.js";
import { octavesOf } from "../estimates.js";
import type { Tensor } from "../schema.js";
import { countsAsNonFinite, isAtChosenScale, isWeightVector, scaleOf } from "../situation.js";
import { atSteps, foldedList, forCasts, placeText, type Rule } from "./wording.js";

/** With fewer octaves than this below overflow, an ordinary spike reaches it. */
const THIN_HEADROOM = 2;

const VANISHING_GAP = 16;
/** A few values that far down are chance, or what a cancellation left. */
const FEWEST_IN_A_CLUSTER = 8;

export const nonFiniteInput: Rule = ({ sorted, listed: inOrder }) => {
  const holdsAny = ({ nan, inf }: Tensor): boolean => nan + inf > 0;
  const affected = sorted.filter(countsAsNonFinite);
  if (affected.length === 0) return false;
  const totals = Object.entries({ NaN: sumOf(affected, ({ nan }) => nan), Inf: sumOf(affected, ({ inf }) => inf) });
  const amounts = listed(totals.flatMap(([kind, count]) => (count > 0 ? `${grouped(count)} ${kind}` : [])));
  const first = inOrder.find(
    (tensor) => tensor.estimated && tensor.step === affected[0].step && !tensor.saturates && holdsAny(tensor),
  );
  if (first) {
    const cause = first.nan === 0 && first.dtype === "float16" ? "overflow" : "NaN or Inf";
    return `The run's first ${cause} arose in ${placeText(first)}. In all, ${counted(affected.length, "result")} ${affected.length === 1 ? "holds" : "hold"} ${amounts}.`;
  }
  return (
    `The input already holds ${amounts}, in ${foldedList(affected)}${atSteps(affected)}. No cast caused this, and the figures leave those values out. ` +
    (affected.some(({ nan }) => nan > 0)
      ? "Find where the first one arose."
      : "Unless they are a mask, find where the first one arose.")
  );
};

export const infNotKept: Rule = ({ tensors, casts }) => {
  const holding = tensors.filter(({ inf }) => inf > 0);
  const cast = casts.find(({ scaling }) => scaling);
  return (
    cast &&
    holding.length > 0 &&
    `${castLabel(cast.id)} does not keep the Inf in ${foldedList(holding)}: a real kernel takes its scale from it, and ` +
      "turns every value that shares that scale into NaN. Leave a mask out of a scaled cast."
  );
};

/** How many values lie below the tensor's highest wide gap. */
function clusterSize(tensor: Tensor): number {
  if (tensor.maxAbs < (tensor.minAbs ?? Infinity) * 2 ** VANISHING_GAP) return 0;
  const octaves = octavesOf(tensor);
  const above = octaves.findLastIndex((octave, index) => octave - octaves[index - 1] > VANISHING_GAP);
  return sumOf(octaves.slice(0, Math.max(above, 0)), (octave) => tensor.histogram[octave]);
}

export const vanishingCluster: Rule = ({ tensors, casts }) => {
  const clusters = tensors
    .filter(({ role }) => role === "weights" || role === "unknown")
    .filter((tensor) => casts.some(({ id }) => tensor.casts[id].underflow >= FEWEST_IN_A_CLUSTER))
    .map((tensor) => ({ tensor, size: clusterSize(tensor) }))
    .filter(({ size }) => size >= FEWEST_IN_A_CLUSTER);
  for (const { id } of casts) {
    // Where most of the rest underflows too, the gap is not the trouble.
    const lost = clusters.filter(
      ({ tensor, size }) => tensor.casts[id].underflow >= size && tensor.casts[id].underflow < tensor.nonzero,
    );
    if (lost.length === 0) continue;
    const count = sumOf(lost, ({ size }) => size);
    return (
      `${counted(count, "value")} in ${foldedList(lost.map(({ tensor }) => tensor))} stand ${VANISHING_GAP} or more octaves ` +
      `below the rest, as untrained rows or dead channels do, and become zero in ${castLabel(id)}. The L2 error cannot show that. ` +
      "It matters if they are ever normalised or trained."
    );
  }
  return false;
};

export const thinHeadroom: Rule = (situation) => {
  if (situation.isBrokenRun) return false;
  const amaxOf = (tensor: Tensor): number => tensor.maxAbs * scaleOf(tensor, situation);
  const leastMax = Math.min(...situation.casts.map(({ format, scaling }) => (scaling ? Infinity : format.max)));
  const large = situation.tensors.filter(
    (tensor) =>
      amaxOf(tensor) * 2 ** THIN_HEADROOM > leastMax && !isAtChosenScale(tensor) && !situation.constants.has(tensor),
  );
  const sentence = (cast: Cast): string | false => {
    if (cast.scaling) return false;
    const near = large.filter(
      (tensor) =>
        amaxOf(tensor) * 2 ** THIN_HEADROOM > cast.format.max &&
        tensor.casts[cast.id].overflow === 0 &&
        headroom(amaxOf(tensor), cast) < THIN_HEADROOM,
    );
    if (near.length === 0) return false;
    const nearest = greatest(near, amaxOf);
    const reach = `${figure(amaxOf(nearest))}${scaleOf(nearest, situation) === 1 ? "" : " once scaled"}`;
    return `${placeText(nearest)} reaches ${reach}, under ${THIN_HEADROOM} octaves below ${castLabel(cast.id)}'s largest value, ${figure(cast.format.max)}.`;
  };
  return forCasts(situation.casts, sentence, "Another batch or step could overflow.");
};

export const flushMatters: Rule = ({ tensors, casts, overflowOnly, hasGradients, budget, constants }) => {
  const hasMatrices = tensors.some((tensor) => tensor.role === "weights" && !isWeightVector(tensor));
  const isBiasOrNorm = (tensor: Tensor): boolean =>
    isWeightVector(tensor) && (hasMatrices || /bias/i.test(tensor.name));
  const sentence = (cast: Cast): string | false => {
    if (cast.scaling) return false;
    const flushed = (tensor: Tensor): number => tensor.casts[cast.id].error?.l2IfFlushed ?? 0;
    const bearable = Math.max(unitRoundoff(cast), budget);
    const hurt = tensors.filter((tensor) => {
      const { subnormal, error } = tensor.casts[cast.id];
      if (subnormal === 0 || !error || error.l2IfFlushed <= Math.max(bearable, 2 * error.l2)) return false;
      // A bias is added, so what it loses is nothing beside the sum. A constant has its own finding.
      if (isBiasOrNorm(tensor) || constants.has(tensor)) return false;
      // PyTorch's kernels keep subnormals.
      return tensor.role !== "optimizer-state" && !tensor.estimated && !overflowOnly.has(tensor);
    });
    if (hurt.length === 0) return false;
    const worst = greatest(hurt, flushed);
    return `With flush-to-zero, ${castLabel(cast.id)}'s L2 error would be ${figure(flushed(worst))} in ${placeText(worst)}.`;
  };
  const remedy = hasGradients
    ? "A loss scale lifts gradients out of the subnormals."
    : "Check whether your kernels flush.";
  return forCasts(casts, sentence, remedy);
};

const BLOCK_FORMATS = [
  { bits: 4, names: "mxfp4,nvfp4" },
  { bits: 6, names: "mxfp6" },
  { bits: 8, names: "mxfp8" },
];

export const scaledCastSuggested: Rule = ({ tensors, casts, recordings }) => {
  // A scaled cast needs the values themselves.
  if (recordings?.length) return false;
  const failing = casts.find(
    ({ id, format, scaling }) =>
      !scaling &&
      format.storageBits <= 8 &&
      !casts.some((other) => isPerTensor(other) && other.format === format) &&
      tensors.some((tensor) => !fits(tensor.casts[id].verdict)),
  );
  if (!failing) return false;
  const blocks = BLOCK_FORMATS.find(({ bits }) => failing.format.storageBits <= bits)?.names;
  return `${castLabel(failing.id)} is measured without a scale, and nobody uses it so. Compare -f ${failing.name}:per-tensor,${blocks}.`;
};
