/** Finds the weight that each part of an optimizer's state belongs to. Each way gives the pairs, or why it cannot. */

import type { HeldTensor } from "../inputs/open-tensors.js";
import { groupBy } from "../support/collections.js";
import { InputError } from "../support/errors.js";
import { counted, printable, quoted, shapeText } from "../support/text.js";
import { sameShape } from "../tensor/shape.js";
import type { AdamState, Parameter } from "./optimizer.js";

/** Buffers that have their layer's shape, and so would pass for its weight. */
const BUFFER = /(^|\.)running_(mean|var)$/;
/** What DistributedDataParallel and torch.compile add to a name. */
const WRAPPERS = /(?<=^|\.)(module|_orig_mod)\./g;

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

/** A pairing is the only one if the earliest is also the latest. Each group that is settled leaves fewer for the rest. */
function pairByOrder(groups: Parameter[][], weights: readonly HeldTensor[]): Map<Parameter, HeldTensor> | string {
  const pairs = new Map<Parameter, HeldTensor>();
  let free = weights.filter(({ name }) => !BUFFER.test(name));
  for (let open = groups; open.length > 0; ) {
    let doubt = "";
    const unsettled = open.filter((parameters) => {
      const earliest = earliestPairing(parameters, free);
      const latest = earliestPairing(parameters.toReversed(), free.toReversed()).reverse();
      const differs = parameters.findIndex(({ state }, index) => state && earliest[index] !== latest[index]);
      if (earliest.length < parameters.length) {
        const { state } = parameters[earliest.length];
        doubt = `no weight is left for ${state ? `${quoted(state.first.name)}, of shape ${shapeText(state.first.values.shape)}` : "a parameter"}`;
      } else if (differs >= 0) {
        doubt = `${quoted(parameters[differs].state?.first.name ?? "")} could belong to ${quoted(earliest[differs].name)} or ${quoted(latest[differs].name)}`;
      } else {
        for (const [index, parameter] of parameters.entries())
          if (parameter.state) pairs.set(parameter, earliest[index]);
        const taken = new Set(pairs.values());
        free = free.filter((weight) => !taken.has(weight));
        return false;
      }
      return true;
    });
    if (unsettled.length === open.length) return doubt;
    open = unsettled;
  }
  return pairs;
}

/** For weights whose order is lost: each shape must be one weight's and one state's. */
function pairByShape(parameters: Parameter[], weights: readonly HeldTensor[]): Map<Parameter, HeldTensor> | string {
  const byShape = groupBy(
    weights.filter(({ name }) => !BUFFER.test(name)),
    ({ values }) => String(values.shape),
  );
  const pairs = new Map<Parameter, HeldTensor>();
  for (const parameter of parameters) {
    const fitting = byShape.get(String(parameter.state?.first.values.shape))?.splice(0) ?? [];
    if (fitting.length !== 1)
      return "safetensors does not keep the order of the parameters, and their shapes do not tell them apart";
    pairs.set(parameter, fitting[0]);
  }
  return pairs;
}

function pairByName(parameters: Parameter[], weights: readonly HeldTensor[]): Map<Parameter, HeldTensor> | string {
  // A weight's name is its parameter's, after the key under which the model was saved.
  const endings = weights.flatMap((weight) => {
    const parts = weight.name.replace(WRAPPERS, "").split(".");
    return parts.map((_, index) => ({ weight, ending: parts.slice(index).join(".") }));
  });
  const byEnding = groupBy(endings, ({ ending }) => ending);
  const depthOf = ({ name }: HeldTensor): number => name.replace(WRAPPERS, "").split(".").length;
  const pairs = new Map<Parameter, HeldTensor>();
  for (const parameter of parameters) {
    const name = parameter.name ?? "";
    const fitting = (byEnding.get(name.replace(WRAPPERS, "")) ?? [])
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

/** `candidates` are lists of weights to try in turn. */
export function pairWithWeights(
  groups: Parameter[][],
  candidates: HeldTensor[][],
  path: string,
): { weight: HeldTensor; state: AdamState }[] {
  const parameters = groups.flat().filter(({ state }) => state);
  const named = parameters.every(({ name }) => name !== undefined);
  const attempts = candidates.map((weights) => {
    if (named) return pairByName(parameters, weights);
    return weights.some(({ unordered }) => unordered) ? pairByShape(parameters, weights) : pairByOrder(groups, weights);
  });
  const pairs = attempts.find((attempt) => typeof attempt !== "string");
  if (pairs) return [...pairs].flatMap(([{ state }, weight]) => (state ? { weight, state } : []));
  throw new InputError(
    `cannot pair the ${counted(parameters.length, "Adam state")} in ${printable(path)} with weights: ${attempts.at(-1)}.\n` +
      "Pass two checkpoints, or give the optimizer model.named_parameters(). Any frozen or copied weights can be left out with --exclude.",
  );
}
