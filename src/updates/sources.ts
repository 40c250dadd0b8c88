/** Finds the update of each weight: in a later checkpoint, or in Adam's state. */

import type { Filter } from "../inputs/filter.js";
import { type FileMember, Inputs, type ReadOptions, skippedAmong } from "../inputs/inputs.js";
import { matchTensors } from "../inputs/matching.js";
import { type HeldTensor, type Holder, isTensor } from "../inputs/open-tensors.js";
import type { Scalar } from "../read/reader.js";
import { InputError, type Warning } from "../support/errors.js";
import { listed, listedNames, printable, quoted, shapeText } from "../support/text.js";
import { sameShape } from "../tensor/shape.js";
import { countOf } from "../tensor/values.js";
import type { AdamSettings, UpdateSource } from "./lost.js";
import { type AdamState, parameterGroups } from "./optimizer.js";
import type { UpdatesResult } from "./result.js";
import { pairWithWeights } from "./state-pairing.js";

/** PyTorch's defaults. After endlessly many steps the moments need no correction. */
const ASSUMED = { beta1: 0.9, beta2: 0.999, eps: 1e-8, step: Infinity };

/** Stricter than the guess of a role, which would take a `momentum_encoder` for it. */
const OPTIMIZER_STATE = /(^|[./])(optimizer(_states?|_state_dict)?|opt_state|state\.\d+)[./]|exp_avg|momentum_buffer/;

interface Pairing {
  pairs: { weight: HeldTensor; source: UpdateSource }[];
  skipped: UpdatesResult["skipped"];
  warnings: Warning[];
  rates: number[];
}

function weightsAmong(members: FileMember[]): HeldTensor[] {
  return members.filter(isTensor).filter(({ name }) => !OPTIMIZER_STATE.test(name));
}

export async function betweenCheckpoints(
  paths: string[],
  holder: Holder,
  reading: ReadOptions,
  filter: Filter,
): Promise<Pairing> {
  const read = async (path: string): Promise<FileMember[]> =>
    holder.membersOf(await Inputs.find([path], { ...reading, selects: filter.selects }));
  const members = await read(paths[0]);
  const before = weightsAmong(members);
  const after = weightsAmong(await read(paths[1]));
  const lone = before.length === 1 && after.length === 1;
  const twins = lone ? new Map([[before[0], after[0]]]) : matchTensors(before, after);
  if (new Set(after.map(({ name }) => name)).size < after.length)
    throw new InputError(
      `${printable(paths[1])} has a tensor name in more than one file, so its tensors cannot be paired.\nPass one checkpoint at a time.`,
    );
  const pairing: Pairing = {
    pairs: [],
    skipped: skippedAmong(members).filter(({ name }) => filter.selects(name)),
    warnings: [],
    rates: [],
  };
  for (const { file, name } of members.filter(isTensor)) {
    if (OPTIMIZER_STATE.test(name)) pairing.skipped.push({ file, name, reason: "optimizer state" });
  }
  for (const weight of before) {
    const { file, name, values } = weight;
    const twin = twins.get(weight)?.values;
    if (!twin) pairing.skipped.push({ file, name, reason: "only in the earlier checkpoint" });
    else if (sameShape(twin.shape, values.shape) && countOf(twin) === countOf(values))
      pairing.pairs.push({ weight, source: { others: [twin] } });
    else {
      throw new InputError(
        `${quoted(name)} has shape ${shapeText(values.shape)} in ${printable(paths[0])}, and ${shapeText(twin.shape)} in ${printable(paths[1])}.\nLeave it out with --exclude.`,
      );
    }
  }
  const matched = new Set(twins.values());
  for (const { file, name } of after.filter((tensor) => !matched.has(tensor)))
    pairing.skipped.push({ file, name, reason: "only in the later checkpoint" });
  if (pairing.pairs.length > 0) return pairing;
  throw new InputError(
    `the checkpoints have no weight in common: ${printable(paths[0])} has ${listedNames(before) || "none"}, and ${printable(paths[1])} has ${listedNames(after) || "none"}.`,
  );
}

function settingsOf(state: AdamState, rate: number | undefined, path: string, assumed: Set<string>): AdamSettings {
  const lr = rate ?? state.lr;
  if (!lr)
    throw new InputError(
      `${printable(path)} ${lr === 0 ? "has a learning rate of 0" : "does not record the learning rate"}.\nPass one with --lr.`,
    );
  if (countOf(state.second.values) !== countOf(state.first.values)) {
    throw new InputError(
      `${quoted(state.second.name)} in ${printable(path)} does not have the shape of its exp_avg, so this is not Adam's state.\nPass two checkpoints.`,
    );
  }
  const [beta1, beta2, eps, step] = (["beta1", "beta2", "eps", "step"] as const).map((setting) => {
    if (state[setting] === undefined)
      assumed.add(setting === "step" ? "a late step" : `${setting} ${ASSUMED[setting]}`);
    return state[setting] ?? ASSUMED[setting];
  });
  return { lr, beta1, beta2, eps, step: Math.max(step, 1) };
}

export async function fromAdamState(
  path: string,
  rate: number | undefined,
  holder: Holder,
  reading: ReadOptions,
  filter: Filter,
): Promise<Pairing> {
  const notes = new Map<string, Scalar>();
  const members = await holder.membersOf(
    await Inputs.find([path], { ...reading, note: (name, value) => notes.set(name, value) }),
  );
  const groups = parameterGroups(members, notes);
  if (!groups.flat().some(({ state }) => state)) {
    throw new InputError(
      `${printable(path)} has no Adam state (exp_avg and exp_avg_sq).\nSave optimizer.state_dict() with the weights, or pass a later checkpoint as well.`,
    );
  }
  const weights = weightsAmong(members);
  const selected = new Set(weights.filter(({ name }) => filter.selects(name)));
  const states = new Map(
    pairWithWeights(groups, [weights, [...selected]], path).map(({ weight, state }) => [weight, state]),
  );
  const pairing: Pairing = {
    pairs: [],
    skipped: skippedAmong(members)
      .filter(({ name }) => filter.selects(name))
      .filter(({ reason }) => reason !== "step counter"),
    warnings: [],
    rates: [],
  };
  const assumed = new Set<string>();
  for (const weight of selected) {
    const state = states.get(weight);
    if (!state) {
      pairing.skipped.push({ file: weight.file, name: weight.name, reason: "no Adam state" });
      continue;
    }
    const settings = settingsOf(state, rate, path, assumed);
    if (!pairing.rates.includes(settings.lr)) pairing.rates.push(settings.lr);
    pairing.pairs.push({ weight, source: { others: [state.first.values, state.second.values], adam: settings } });
  }
  if (pairing.pairs.length === 0)
    throw new InputError(`the filters leave no weight of ${printable(path)} that has Adam state.`);
  if (assumed.size > 0)
    pairing.warnings.push({
      file: path,
      code: "adam-settings-assumed",
      message: `not every setting is recorded. Assumed: ${listed([...assumed], 4)}.`,
    });
  return pairing;
}
