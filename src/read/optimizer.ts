/** Finds Adam's state in a checkpoint, as `torch.optim` lays it out, and the weight that each part belongs to. */
import { groupBy } from "../collections.js";
import { InputError } from "../errors.js";
import { counted, printable, quoted, shapeText } from "../text.js";
import { readNumbers } from "./decode.js";
import { type HeldTensor, isTensor } from "./held.js";
import type { FileMember } from "./inputs.js";
import type { Scalar } from "./reader.js";
import { countOf } from "./values.js";

export interface AdamState {
  first: HeldTensor;
  second: HeldTensor;
  /** Each is undefined where the checkpoint does not record it. */
  step?: number;
  lr?: number;
  beta1?: number;
  beta2?: number;
  eps?: number;
}

/** A parameter that an optimizer was given. One that never had a gradient has no state. */
interface Parameter {
  name?: string;
  state?: AdamState;
}

const FIRST_MOMENT = /^((?:.*?\.)?)state\.(.+)\.exp_avg$/;
/** Buffers that have their layer's shape, and so would pass for its weight. */
const BUFFER = /(^|\.)running_(mean|var)$/;
/** What DistributedDataParallel and torch.compile add to a name. */
const WRAPPERS = /(?<=^|\.)(module|_orig_mod)\./g;

/** Each group's parameters, in order. */
export function parameterGroups(members: readonly FileMember[], notes: ReadonlyMap<string, Scalar>): Parameter[][] {
  const byName = new Map(members.map((member) => [member.name, member]));
  const numberAt = (name: string): number | undefined => {
    const [noted, values] = [notes.get(name), byName.get(name)?.values];
    if (typeof noted === "number") return noted;
    return values && countOf(values) === 1 ? readNumbers(values, 0, new Float64Array(1))[0] : undefined;
  };
  const stateOf = (optimizer: string, key: string, group: string): Parameter => {
    const own = `${optimizer}state.${key}`;
    const [first, second] = [
      byName.get(`${own}.exp_avg`),
      byName.get(`${own}.max_exp_avg_sq`) ?? byName.get(`${own}.exp_avg_sq`),
    ];
    const name = /^\d+$/.test(key) ? undefined : key;
    if (!first || !second || !isTensor(first) || !isTensor(second)) return { name };
    const [lr, beta1, beta2, eps] = ["lr", "betas.0", "betas.1", "eps"].map((setting) =>
      numberAt(`${group}.${setting}`),
    );
    return { name, state: { first, second, step: numberAt(`${own}.step`), lr, beta1, beta2, eps } };
  };

  const moments = members.map(({ name }) => FIRST_MOMENT.exec(name)).filter((match) => match !== null);
  return [...groupBy(moments, ([, optimizer]) => optimizer)].flatMap(([optimizer, own]) => {
    const groups: Parameter[][] = [];
    for (
      let group = `${optimizer}param_groups.0`;
      notes.has(`${group}.params.0`) || notes.has(`${group}.eps`);
      group = `${optimizer}param_groups.${groups.length}`
    ) {
      const parameters: Parameter[] = [];
      for (let index = 0; notes.has(`${group}.params.${index}`); index++) {
        const [parameter, name] = [
          stateOf(optimizer, String(notes.get(`${group}.params.${index}`)), group),
          notes.get(`${group}.param_names.${index}`),
        ];
        parameters.push(typeof name === "string" ? { ...parameter, name } : parameter);
      }
      groups.push(parameters);
    }
    return groups.length > 0 ? groups : [own.map(([, , key]) => stateOf(optimizer, key, `${optimizer}param_groups.0`))];
  });
}

function fitsWeight({ state }: Parameter, { values }: HeldTensor): boolean {
  return !state || String(state.first.values.shape) === String(values.shape);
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
  const attempts = candidates.map((weights) =>
    named ? pairByName(parameters, weights) : pairByOrder(groups, weights),
  );
  const pairs = attempts.find((attempt) => typeof attempt !== "string");
  if (pairs) return [...pairs].flatMap(([{ state }, weight]) => (state ? { weight, state } : []));
  throw new InputError(
    `cannot pair the ${counted(parameters.length, "Adam state")} in ${printable(path)} with weights: ${attempts.at(-1)}.\n` +
      "Give the optimizer model.named_parameters(), leave out frozen or copied weights with --exclude, or pass two checkpoints.",
  );
}
