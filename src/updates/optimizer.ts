/** Finds Adam's state in a checkpoint, as `torch.optim` or Optax lays it out. */

import type { FileMember } from "../inputs/inputs.js";
import { type HeldTensor, isTensor } from "../inputs/open-tensors.js";
import type { Scalar } from "../read/reader.js";
import { groupBy } from "../support/collections.js";
import { countOf, readNumbers } from "../tensor/values.js";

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

const TORCH_MOMENT = /^((?:.*?\.)?)state\.(.+)\.exp_avg$/;
const OPTAX_MOMENT = /^((?:.*?\.)?)mu\.(.+)$/;

/** A checkpoint's tensors and lone settings, by name. */
export class Contents {
  private readonly byName: Map<string, FileMember>;

  constructor(
    readonly members: readonly FileMember[],
    readonly notes: ReadonlyMap<string, Scalar>,
  ) {
    this.byName = new Map(members.map((member) => [member.name, member]));
  }

  has(name: string): boolean {
    return this.notes.has(name) || this.byName.has(name);
  }

  tensor(name: string): HeldTensor | undefined {
    const member = this.byName.get(name);
    return member && isTensor(member) ? member : undefined;
  }

  number(name: string): number | undefined {
    const noted = this.notes.get(name);
    const values = this.byName.get(name)?.values;
    if (typeof noted === "number") return noted;
    return values && countOf(values) === 1 ? readNumbers(values, 0, new Float64Array(1))[0] : undefined;
  }

  matching(pattern: RegExp): RegExpExecArray[] {
    return this.members.map(({ name }) => pattern.exec(name)).filter((match) => match !== null);
  }
}

/** A state does not record its optimizer's class, but each class has settings of its own. */
function optimizerOf(contents: Contents, own: string, group: string): OptimizerName | undefined {
  const has = (setting: string): boolean => contents.has(`${group}.${setting}`);
  if (has("momentum_decay") || contents.has(`${own}.mu_product`)) return "NAdam";
  if (has("amsgrad")) return "Adam";
  return has("decoupled_weight_decay") || has("foreach") ? "RAdam" : undefined;
}

function torchParameter(contents: Contents, prefix: string, key: string, group: string): Parameter {
  const own = `${prefix}state.${key}`;
  const first = contents.tensor(`${own}.exp_avg`);
  const second = contents.tensor(`${own}.exp_avg_sq`);
  const name = /^\d+$/.test(key) ? undefined : key;
  if (!first || !second) return { name };
  const state = {
    first,
    second,
    largestSecond: contents.tensor(`${own}.max_exp_avg_sq`),
    optimizer: optimizerOf(contents, own, group),
    step: contents.number(`${own}.step`),
    lr: contents.number(`${group}.lr`),
    beta1: contents.number(`${group}.betas.0`),
    beta2: contents.number(`${group}.betas.1`),
    eps: contents.number(`${group}.eps`),
  };
  return { name, state };
}

function torchGroups(contents: Contents): Parameter[][] {
  const { notes } = contents;
  return [...groupBy(contents.matching(TORCH_MOMENT), ([, prefix]) => prefix)].flatMap(([prefix, moments]) => {
    const groups: Parameter[][] = [];
    for (
      let group = `${prefix}param_groups.0`;
      notes.has(`${group}.params.0`) || notes.has(`${group}.eps`);
      group = `${prefix}param_groups.${groups.length}`
    ) {
      const parameters: Parameter[] = [];
      for (let index = 0; notes.has(`${group}.params.${index}`); index++) {
        const parameter = torchParameter(contents, prefix, String(notes.get(`${group}.params.${index}`)), group);
        const name = notes.get(`${group}.param_names.${index}`);
        parameters.push(typeof name === "string" ? { ...parameter, name } : parameter);
      }
      groups.push(parameters);
    }
    if (groups.flat().length > 0) return groups;
    return [moments.map(([, , key]) => torchParameter(contents, prefix, key, `${prefix}param_groups.0`))];
  });
}

/** Optax keeps each moment as a tree like the parameters', and none of its settings. */
function optaxParameters(contents: Contents): Parameter[] {
  return contents.matching(OPTAX_MOMENT).flatMap(([whole, prefix, name]) => {
    const first = contents.tensor(whole);
    const second = contents.tensor(`${prefix}nu.${name}`);
    return first && second ? { name, state: { first, second, step: contents.number(`${prefix}count`) } } : [];
  });
}

/** Each group's parameters, in order. */
export function parameterGroups(contents: Contents): Parameter[][] {
  const groups = torchGroups(contents);
  return groups.length > 0 ? groups : [optaxParameters(contents)];
}
