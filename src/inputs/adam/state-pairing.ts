/** Finds the weight that each part of an optimizer's state belongs to. Each way gives the pairs, or why it cannot. */

import { isRunningStatistic } from "../../model/parameters.js";
import { withoutWrappers } from "../../model/wrappers.js";
import { groupBy } from "../../support/collections.js";
import { quoted, shapeText } from "../../support/text.js";
import { sameShape } from "../../tensor/shape.js";
import type { HeldTensor } from "../open-tensors.js";
import type { Parameter } from "./optimizer.js";
import { ambiguousAmong, pairByUsualOrder } from "./usual-order.js";

const ORDER_LOST = "safetensors does not keep the order of the parameters";

type Pairs = Map<Parameter, HeldTensor> | string;

function fitsWeight({ state }: Parameter, { values }: HeldTensor): boolean {
  return !state || sameShape(state.first.values.shape, values.shape);
}

/** The earliest weights that the parameters can be, in order. */
function earliestPairing(parameters: readonly Parameter[], weights: readonly HeldTensor[]): HeldTensor[] {
  const paired: HeldTensor[] = [];
  for (const weight of weights)
    if (paired.length < parameters.length && fitsWeight(parameters[paired.length], weight)) paired.push(weight);
  return paired;
}

/** One group's pairing is the only one if the earliest is also the latest. */
function onlyPairing(parameters: Parameter[], weights: readonly HeldTensor[]): Pairs {
  const earliest = earliestPairing(parameters, weights);
  if (earliest.length < parameters.length) {
    const moment = parameters[earliest.length].state?.first;
    if (!moment) return "no weight is left for a parameter";
    return `no weight is left for ${quoted(moment.name)}, of shape ${shapeText(moment.values.shape)}`;
  }
  const latest = earliestPairing(parameters.toReversed(), weights.toReversed()).reverse();
  const pairs = new Map<Parameter, HeldTensor>();
  for (const [index, parameter] of parameters.entries()) {
    if (!parameter.state) continue;
    if (earliest[index] !== latest[index])
      return `${quoted(parameter.state.first.name)} could belong to ${quoted(earliest[index].name)} or ${quoted(latest[index].name)}`;
    pairs.set(parameter, earliest[index]);
  }
  return pairs;
}

/** Each group that is settled leaves fewer weights for the rest, which are then tried again. */
function pairByOrder(groups: Parameter[][], weights: readonly HeldTensor[]): Pairs {
  const pairs = new Map<Parameter, HeldTensor>();
  const free = new Set(weights);
  const open = new Set(groups);
  while (open.size > 0) {
    const openBefore = open.size;
    let doubt = "";
    for (const group of open) {
      const found = onlyPairing(group, [...free]);
      if (typeof found === "string") {
        doubt = found;
        continue;
      }
      open.delete(group);
      for (const [parameter, weight] of found) {
        pairs.set(parameter, weight);
        free.delete(weight);
      }
    }
    if (open.size === openBefore) return doubt;
  }
  return pairs;
}

/** For weights whose order is lost: each shape must be one weight's and one state's. */
function pairByShape(parameters: Parameter[], weights: readonly HeldTensor[]): Pairs {
  const byShape = groupBy(weights, ({ values }) => String(values.shape));
  const pairs = new Map<Parameter, HeldTensor>();
  for (const parameter of parameters) {
    const fitting = byShape.get(String(parameter.state?.first.values.shape))?.splice(0) ?? [];
    if (fitting.length !== 1) return `${ORDER_LOST}, and their shapes do not tell them apart`;
    pairs.set(parameter, fitting[0]);
  }
  return pairs;
}

function pairByName(parameters: Parameter[], weights: readonly HeldTensor[]): Pairs {
  // A weight's name is its parameter's, after the key under which the model was saved.
  const endings = weights.flatMap((weight) => {
    const parts = withoutWrappers(weight.name).split(".");
    return parts.map((_, index) => ({ weight, ending: parts.slice(index).join(".") }));
  });
  const byEnding = groupBy(endings, ({ ending }) => ending);
  const depthOf = ({ name }: HeldTensor): number => withoutWrappers(name).split(".").length;
  const pairs = new Map<Parameter, HeldTensor>();
  for (const parameter of parameters) {
    const name = parameter.name ?? "";
    const fitting = (byEnding.get(withoutWrappers(name)) ?? [])
      .map(({ weight }) => weight)
      .filter((weight) => fitsWeight(parameter, weight));
    const [best, next] = fitting.sort((left, right) => depthOf(left) - depthOf(right));
    if (!best) return `no weight has the name and shape of the parameter ${quoted(name)}`;
    if (next && depthOf(next) === depthOf(best))
      return `the parameter ${quoted(name)} could be ${quoted(best.name)} or ${quoted(next.name)}`;
    pairs.set(parameter, best);
  }
  return pairs;
}

/** `ambiguous` is set when the pairs rest on how such models are usually built, and not on the files alone. */
export function pairWithWeights(
  groups: Parameter[][],
  weights: HeldTensor[],
): { pairs: Pairs; ambiguous?: Set<HeldTensor> } {
  const parameters = groups.flat().filter(({ state }) => state);
  if (parameters.every(({ name }) => name !== undefined)) return { pairs: pairByName(parameters, weights) };
  const learned = weights.filter(({ name }) => !isRunningStatistic(name));
  const unordered = learned.filter((weight) => weight.unordered);
  if (unordered.length === 0) return { pairs: pairByOrder(groups, learned) };
  const byShape = pairByShape(parameters, learned);
  // Trainers save the two apart. Whoever put both in one file had an order of their own.
  const isApart = unordered.every(({ file }) => file !== parameters[0].state?.first.file);
  if (typeof byShape !== "string" || !isApart) return { pairs: byShape };
  const pairs = pairByUsualOrder(groups, unordered);
  if (typeof pairs === "string") return { pairs: `${ORDER_LOST}, and ${pairs}` };
  return { pairs, ambiguous: ambiguousAmong(groups, pairs) };
}
