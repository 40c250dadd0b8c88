import { ADAM } from "../../model/optimizer.js";
import { groupBy } from "../../support/collections.js";
import type { HeldTensor } from "../open-tensors.js";
import type { Checkpoint } from "./checkpoint.js";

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
function optimizerOf(checkpoint: Checkpoint, own: string, group: string): OptimizerName | undefined {
  const has = (setting: string): boolean => checkpoint.has(`${group}.${setting}`);
  if (has("momentum_decay") || checkpoint.has(`${own}.${pytorch.momentumProduct}`)) return "NAdam";
  if (has("amsgrad")) return "Adam";
  return has("decoupled_weight_decay") || has("foreach") ? "RAdam" : undefined;
}

function torchParameter(checkpoint: Checkpoint, prefix: string, key: string, group: string): Parameter {
  const own = `${prefix}state.${key}`;
  const first = checkpoint.tensor(`${own}.${pytorch.first}`);
  const second = checkpoint.tensor(`${own}.${pytorch.second}`);
  const name = /^\d+$/.test(key) ? undefined : key;
  if (!first || !second) return { name };
  const state = {
    first,
    second,
    largestSecond: checkpoint.tensor(`${own}.${pytorch.largestSecond}`),
    optimizer: optimizerOf(checkpoint, own, group),
    step: checkpoint.number(`${own}.step`),
    lr: checkpoint.number(`${group}.lr`),
    beta1: checkpoint.number(`${group}.betas.0`),
    beta2: checkpoint.number(`${group}.betas.1`),
    eps: checkpoint.number(`${group}.eps`),
  };
  return { name, state };
}

/** The parameters that one of `param_groups` lists. */
function listedParameters(checkpoint: Checkpoint, prefix: string, group: string): Parameter[] {
  const { notes } = checkpoint;
  const parameters: Parameter[] = [];
  for (let index = 0; notes.has(`${group}.params.${index}`); index++) {
    const parameter = torchParameter(checkpoint, prefix, String(notes.get(`${group}.params.${index}`)), group);
    const name = notes.get(`${group}.param_names.${index}`);
    parameters.push(typeof name === "string" ? { ...parameter, name } : parameter);
  }
  return parameters;
}

/** Each optimizer in the checkpoint has a prefix of its own. */
function torchGroups(checkpoint: Checkpoint): Parameter[][] {
  const isGroup = (group: string): boolean =>
    ["params.0", "eps"].some((key) => checkpoint.notes.has(`${group}.${key}`));
  return [...groupBy(checkpoint.matching(pytorch.firstMoment), ([, prefix]) => prefix)].flatMap(([prefix, moments]) => {
    const groupAt = (index: number): string => `${prefix}param_groups.${index}`;
    const groups: Parameter[][] = [];
    for (let index = 0; isGroup(groupAt(index)); index++)
      groups.push(listedParameters(checkpoint, prefix, groupAt(index)));
    if (groups.flat().length > 0) return groups;
    return [moments.map(([, , key]) => torchParameter(checkpoint, prefix, key, groupAt(0)))];
  });
}

/** Optax keeps each moment as a tree like the parameters', and none of its settings. */
function optaxParameters(checkpoint: Checkpoint): Parameter[] {
  return checkpoint.matching(optax.firstMoment).flatMap(([whole, prefix, name]) => {
    const first = checkpoint.tensor(whole);
    const second = checkpoint.tensor(`${prefix}${optax.second}.${name}`);
    return first && second ? { name, state: { first, second, step: checkpoint.number(`${prefix}count`) } } : [];
  });
}

/** Each group's parameters, in order. */
export function parameterGroups(checkpoint: Checkpoint): Parameter[][] {
  const groups = torchGroups(checkpoint);
  return groups.length > 0 ? groups : [optaxParameters(checkpoint)];
}
