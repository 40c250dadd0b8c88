import { ADAM } from "../../model/optimizer.js";
import { groupBy } from "../../support/collections.js";
import type { HeldTensor } from "../open-tensors.js";
import type { Contents } from "./contents.js";

/** These keep the same two moments, and make different steps of them. */
export type OptimizerName = "Adam" | "RAdam" | "NAdam";

export interface AdamState {
  first: HeldTensor;
  second: HeldTensor;
  /** AMSGrad's running maximum, which its step uses in place of the second moment. */
  largestSecond?: HeldTensor;
  /** Each is undefined where the checkpoint does not tell it. */
  optimizer?: OptimizerName;
  step?: number;
  lr?: number;
  beta1?: number;
  beta2?: number;
  eps?: number;
}

/** A parameter that an optimizer was given. One that never had a gradient has no state. */
export interface Parameter {
  name?: string;
  state?: AdamState;
}

const { pytorch, optax } = ADAM;

/** A state does not record its optimizer's class, but each class has settings of its own. */
function optimizerOf(contents: Contents, own: string, group: string): OptimizerName | undefined {
  const has = (setting: string): boolean => contents.has(`${group}.${setting}`);
  if (has("momentum_decay") || contents.has(`${own}.${pytorch.momentumProduct}`)) return "NAdam";
  if (has("amsgrad")) return "Adam";
  return has("decoupled_weight_decay") || has("foreach") ? "RAdam" : undefined;
}

function torchParameter(contents: Contents, prefix: string, key: string, group: string): Parameter {
  const own = `${prefix}state.${key}`;
  const first = contents.tensor(`${own}.${pytorch.first}`);
  const second = contents.tensor(`${own}.${pytorch.second}`);
  const name = /^\d+$/.test(key) ? undefined : key;
  if (!first || !second) return { name };
  const state = {
    first,
    second,
    largestSecond: contents.tensor(`${own}.${pytorch.largestSecond}`),
    optimizer: optimizerOf(contents, own, group),
    step: contents.number(`${own}.step`),
    lr: contents.number(`${group}.lr`),
    beta1: contents.number(`${group}.betas.0`),
    beta2: contents.number(`${group}.betas.1`),
    eps: contents.number(`${group}.eps`),
  };
  return { name, state };
}

/** The parameters that one of `param_groups` lists. */
function listedParameters(contents: Contents, prefix: string, group: string): Parameter[] {
  const { notes } = contents;
  const parameters: Parameter[] = [];
  for (let index = 0; notes.has(`${group}.params.${index}`); index++) {
    const parameter = torchParameter(contents, prefix, String(notes.get(`${group}.params.${index}`)), group);
    const name = notes.get(`${group}.param_names.${index}`);
    parameters.push(typeof name === "string" ? { ...parameter, name } : parameter);
  }
  return parameters;
}

/** Each optimizer in the checkpoint has a prefix of its own. */
function torchGroups(contents: Contents): Parameter[][] {
  const isGroup = (group: string): boolean => ["params.0", "eps"].some((key) => contents.notes.has(`${group}.${key}`));
  return [...groupBy(contents.matching(pytorch.firstMoment), ([, prefix]) => prefix)].flatMap(([prefix, moments]) => {
    const groupAt = (index: number): string => `${prefix}param_groups.${index}`;
    const groups: Parameter[][] = [];
    for (let index = 0; isGroup(groupAt(index)); index++)
      groups.push(listedParameters(contents, prefix, groupAt(index)));
    if (groups.flat().length > 0) return groups;
    return [moments.map(([, , key]) => torchParameter(contents, prefix, key, groupAt(0)))];
  });
}

/** Optax keeps each moment as a tree like the parameters', and none of its settings. */
function optaxParameters(contents: Contents): Parameter[] {
  return contents.matching(optax.firstMoment).flatMap(([whole, prefix, name]) => {
    const first = contents.tensor(whole);
    const second = contents.tensor(`${prefix}${optax.second}.${name}`);
    return first && second ? { name, state: { first, second, step: contents.number(`${prefix}count`) } } : [];
  });
}

/** Each group's parameters, in order. */
export function parameterGroups(contents: Contents): Parameter[][] {
  const groups = torchGroups(contents);
  return groups.length > 0 ? groups : [optaxParameters(contents)];
}
