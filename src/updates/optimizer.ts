/** Finds Adam's state in a checkpoint, as `torch.optim` lays it out. */

import type { FileMember } from "../inputs/inputs.js";
import { type HeldTensor, isTensor } from "../inputs/open-tensors.js";
import type { Scalar } from "../read/reader.js";
import { groupBy } from "../support/collections.js";
import { readNumbers } from "../tensor/decode.js";
import { countOf } from "../tensor/values.js";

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
export interface Parameter {
  name?: string;
  state?: AdamState;
}

const FIRST_MOMENT = /^((?:.*?\.)?)state\.(.+)\.exp_avg$/;

/** Each group's parameters, in order. */
export function parameterGroups(members: readonly FileMember[], notes: ReadonlyMap<string, Scalar>): Parameter[][] {
  const byName = new Map(members.map((member) => [member.name, member]));
  const numberAt = (name: string): number | undefined => {
    const noted = notes.get(name);
    const values = byName.get(name)?.values;
    if (typeof noted === "number") return noted;
    return values && countOf(values) === 1 ? readNumbers(values, 0, new Float64Array(1))[0] : undefined;
  };
  const stateOf = (optimizer: string, key: string, group: string): Parameter => {
    const own = `${optimizer}state.${key}`;
    const first = byName.get(`${own}.exp_avg`);
    const second = byName.get(`${own}.max_exp_avg_sq`) ?? byName.get(`${own}.exp_avg_sq`);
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
        const parameter = stateOf(optimizer, String(notes.get(`${group}.params.${index}`)), group);
        const name = notes.get(`${group}.param_names.${index}`);
        parameters.push(typeof name === "string" ? { ...parameter, name } : parameter);
      }
      groups.push(parameters);
    }
    return groups.length > 0 ? groups : [own.map(([, , key]) => stateOf(optimizer, key, `${optimizer}param_groups.0`))];
  });
}
