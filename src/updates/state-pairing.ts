/** Finds the weight that each part of an optimizer's state belongs to. Each way gives the pairs, or why it cannot. */

import type { HeldTensor } from "../inputs/open-tensors.js";
import { groupBy } from "../support/collections.js";
import { InputError } from "../support/errors.js";
import { counted, quoted, shapeText } from "../support/text.js";
import { sameShape } from "../tensor/shape.js";
import type { AdamState, Parameter } from "./optimizer.js";
import { pairByUsualOrder } from "./usual-order.js";

/** Buffers that have their layer's shape, and so would pass for its weight. */
const BUFFER = /(^|\.)running_(mean|var)$/;
/** What DistributedDataParallel and torch.compile add to a name. */
const WRAPPERS = /(?<=^|\.)(module|_orig_mod)\./g;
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

/** A pairing is the only one if the earliest is also the latest. Each group that is settled leaves fewer for the rest. */
function pairByOrder(groups: Parameter[][], weights: readonly HeldTensor[]): Pairs {
  const pairs = new Map<Parameter, HeldTensor>();
  let free = weights;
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

export interface StatePairing {
  states: Map<HeldTensor, AdamState>;
  /** Set when the pairs rest on how such models are usually built, and not on the files alone. */
  byUsualOrder: boolean;
}

function attempt(groups: Parameter[][], weights: HeldTensor[]): { pairs: Pairs; byUsualOrder?: boolean } {
  const parameters = groups.flat().filter(({ state }) => state);
  if (parameters.every(({ name }) => name !== undefined)) return { pairs: pairByName(parameters, weights) };
  const learned = weights.filter(({ name }) => !BUFFER.test(name));
  const unordered = learned.filter((weight) => weight.unordered);
  if (unordered.length === 0) return { pairs: pairByOrder(groups, learned) };
  const pairs = pairByShape(parameters, learned);
  // Trainers save the two apart. Whoever put both in one file had an order of their own.
  const isApart = unordered.every(({ file }) => file !== parameters[0].state?.first.file);
  if (typeof pairs !== "string" || !isApart) return { pairs };
  const usual = pairByUsualOrder(groups, unordered);
  return { pairs: typeof usual === "string" ? `${ORDER_LOST}, and ${usual}` : usual, byUsualOrder: true };
}

/** `candidates` are lists of weights to try in turn. `wayOut` is what else the user could give the command. */
export function pairWithWeights(
  groups: Parameter[][],
  candidates: HeldTensor[][],
  label: string,
  wayOut: string,
): StatePairing {
  let doubt = "";
  for (const weights of candidates) {
    const { pairs, byUsualOrder = false } = attempt(groups, weights);
    if (typeof pairs === "string") doubt = pairs;
    else {
      const states = new Map([...pairs].flatMap(([{ state }, weight]) => (state ? [[weight, state] as const] : [])));
      return { states, byUsualOrder };
    }
  }
  const count = groups.flat().filter(({ state }) => state).length;
  throw new InputError(
    `cannot pair the ${counted(count, "Adam state")} in ${label} with weights: ${doubt}.\n` +
      `${wayOut} Or give the optimizer model.named_parameters(), which saves the names. ` +
      "Any frozen or copied weights can be left out with --exclude.",
  );
}
