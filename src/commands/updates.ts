import { sumOf } from "../collections.js";
import { InputError } from "../errors.js";
import { type AdamSettings, adamStep, countUpdates, differenceTo, type UpdateSource } from "../measure/updates.js";
import { parsePositive } from "../quantities.js";
import { type HeldTensor, type Holder, holding, isTensor } from "../read/held.js";
import { type FileMember, Inputs, type ReadOptions, type Warning } from "../read/inputs.js";
import { type AdamState, parameterGroups } from "../read/optimizer.js";
import { pairWithWeights } from "../read/pairing.js";
import type { Scalar } from "../read/reader.js";
import { countOf, sameShape } from "../read/values.js";
import type { LostUpdates, UpdatesResult } from "../report/results.js";
import { counted, listed, listedNames, printable, quoted, shapeText } from "../text.js";
import { type Filter, filterOf } from "./filter.js";
import {
  type CastOptions,
  castsOf,
  castWarnings,
  type InputOptions,
  readOptionsOf,
  refuseScaled,
  type Surroundings,
} from "./options.js";

export type UpdatesOptions = CastOptions & InputOptions & { lr?: string };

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

function skippedAmong(members: FileMember[], filter: Filter): Pairing["skipped"] {
  return members.flatMap(({ file, name, skip }) => (skip && filter.selects(name) ? { file, name, reason: skip } : []));
}

async function betweenCheckpoints(
  paths: string[],
  holder: Holder,
  reading: ReadOptions,
  filter: Filter,
): Promise<Pairing> {
  const read = async (path: string): Promise<FileMember[]> =>
    holder.membersOf(await Inputs.find([path], { ...reading, selects: filter.selects }));
  const members = await read(paths[0]);
  const [before, after] = [weightsAmong(members), weightsAmong(await read(paths[1]))];
  const lone = before.length === 1 && after.length === 1;
  const later = new Map(after.map((tensor) => [lone ? before[0].name : tensor.name, tensor]));
  if (later.size < after.length)
    throw new InputError(
      `${printable(paths[1])} has a tensor name in more than one file, so its tensors cannot be paired.\nPass one checkpoint at a time.`,
    );
  const pairing: Pairing = { pairs: [], skipped: skippedAmong(members, filter), warnings: [], rates: [] };
  for (const { file, name } of members.filter(isTensor)) {
    if (OPTIMIZER_STATE.test(name)) pairing.skipped.push({ file, name, reason: "optimizer state" });
  }
  for (const weight of before) {
    const { file, name, values } = weight;
    const twin = later.get(name)?.values;
    later.delete(name);
    if (!twin) pairing.skipped.push({ file, name, reason: "only in the earlier checkpoint" });
    else if (sameShape(twin.shape, values.shape) && countOf(twin) === countOf(values))
      pairing.pairs.push({ weight, source: differenceTo(twin) });
    else {
      throw new InputError(
        `${quoted(name)} has shape ${shapeText(values.shape)} in ${printable(paths[0])}, and ${shapeText(twin.shape)} in ${printable(paths[1])}.\nLeave it out with --exclude.`,
      );
    }
  }
  for (const { file, name } of later.values())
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

async function fromAdamState(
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
    skipped: skippedAmong(members, filter).filter(({ reason }) => reason !== "step counter"),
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
    pairing.pairs.push({ weight, source: adamStep(state.first.values, state.second.values, settings) });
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

export async function updates(
  paths: string[],
  options: UpdatesOptions,
  surroundings: Surroundings,
): Promise<UpdatesResult> {
  const casts = castsOf(options);
  refuseScaled(casts);
  const rate = options.lr === undefined ? undefined : parsePositive(options.lr, "--lr");
  if (rate && paths.length > 1)
    throw new InputError("--lr is for one checkpoint with Adam state. With two, the update is their difference.");
  const [filter, reading] = [await filterOf(options), readOptionsOf(options, { stdin: surroundings.stdin })];
  return holding(async (holder) => {
    const { pairs, skipped, rates, warnings } =
      paths.length > 1
        ? await betweenCheckpoints(paths, holder, reading, filter)
        : await fromAdamState(paths[0], rate, holder, reading, filter);
    const count = sumOf(pairs, ({ weight }) => countOf(weight.values));
    let [done, nonFinite] = [0, 0];
    const advance = (values: number): void => {
      done += values;
      surroundings.onProgress?.(done, count);
    };
    const total: Record<string, LostUpdates> = Object.fromEntries(casts.map(({ id }) => [id, { updates: 0, lost: 0 }]));
    const tensors = pairs.map(({ weight: { file, name, values }, source }) => {
      const counts = countUpdates(values, source, casts, advance);
      const results = casts.map(({ id }, index): [string, LostUpdates] => [
        id,
        { updates: counts.updates, lost: counts.lost[index] },
      ]);
      for (const [id, { updates, lost }] of results)
        total[id] = { updates: total[id].updates + updates, lost: total[id].lost + lost };
      nonFinite += counts.nonFinite;
      return {
        file,
        name,
        dtype: values.dtype.name,
        shape: values.shape,
        count: countOf(values),
        casts: Object.fromEntries(results),
      };
    });

    const warn = (code: string, message: string): unknown => warnings.push({ file: null, code, message });
    const narrow = pairs.find(({ weight }) => weight.values.dtype.bytes <= 2)?.weight.values.dtype.name;
    if (nonFinite > 0)
      warn("non-finite-input", `${counted(nonFinite, "weight")} or their updates are NaN or Inf, and are not counted.`);
    if (narrow && paths.length > 1)
      warn("already-narrow", `the weights are stored as ${narrow}, so updates that were already lost cannot be seen.`);
    return {
      source: paths.length > 1 ? "difference" : "adam",
      learningRates: rates,
      warnings: [...castWarnings(casts), ...holder.warnings, ...filter.unmatched(), ...warnings],
      tensors,
      total: { count, casts: total },
      skipped,
    };
  });
}
