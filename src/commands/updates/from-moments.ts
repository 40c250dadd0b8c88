/** Each weight's update as the step that its optimizer has just made of the stored moments. */

import type { Checkpoint, Search } from "../../inputs/adam/checkpoint.js";
import type { AdamState } from "../../inputs/adam/optimizer.js";
import { adamStateOf, weightsAmong } from "../../inputs/adam/state.js";
import type { Filter } from "../../inputs/filter.js";
import { type FileEntry, type Skipped, skippedAmong } from "../../inputs/inputs.js";
import type { HeldTensor } from "../../inputs/open-tensors.js";
import { isStepCounter } from "../../model/bookkeeping.js";
import { unreadAmong } from "../../report/coverage.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { listed, listedNames, quoted } from "../../support/text.js";
import { countOf } from "../../tensor/values.js";
import type { MomentStep, UpdateSource } from "./lost.js";
import { type FoundUpdates, passedOver } from "./result.js";

/** PyTorch's defaults. After endlessly many steps the moments need no correction. */
const DEFAULTS = { beta1: 0.9, beta2: 0.999, eps: 1e-8, step: Infinity };
const TWO_CHECKPOINTS = "Pass two checkpoints from consecutive steps.";
/** Until its moving average is this long, RAdam does not trust the second moment, and steps by the first alone. */
const RADAM_TRUSTS_FROM = 5;

type Update = HeldTensor & UpdateSource & { state: AdamState; lr: number };

function stepOf(state: AdamState, lr: number): MomentStep {
  const { beta1 = DEFAULTS.beta1, beta2 = DEFAULTS.beta2, eps = DEFAULTS.eps } = state;
  const step = Math.max(state.step ?? DEFAULTS.step, 1);
  const rate = lr / (1 - beta1 ** step);
  const secondCorrection = 1 - beta2 ** step;
  if (state.optimizer !== "RAdam") return { rate, rootFactor: 1 / Math.sqrt(secondCorrection), eps };

  const longest = 2 / (1 - beta2) - 1;
  const length = step === Infinity ? longest : longest - (2 * step * beta2 ** step) / secondCorrection;
  if (length <= RADAM_TRUSTS_FROM) return { rate, rootFactor: 0, eps: 1 };
  const rectifier = ((length - 4) * (length - 2) * longest) / ((longest - 4) * (longest - 2) * length);
  return { rate: rate * Math.sqrt(rectifier * secondCorrection), rootFactor: 1, eps };
}

/** `given` is the rate that takes the place of the state's own. */
function updateOf(weight: HeldTensor, state: AdamState, given: number | undefined, label: string): Update {
  const { first, second, largestSecond = second } = state;
  if (state.optimizer === "NAdam") {
    throw new InputError(
      `${label} holds NAdam's state. Its step also takes the last gradient, which is not saved.\n${TWO_CHECKPOINTS}`,
    );
  }
  if (countOf(largestSecond.values) !== countOf(first.values)) {
    throw new InputError(
      `${quoted(largestSecond.name)} in ${label} does not have the shape of its first moment, so this is not Adam's state.\n${TWO_CHECKPOINTS}`,
    );
  }
  const lr = given ?? state.lr;
  if (lr) return { ...weight, others: [first.values, largestSecond.values], step: stepOf(state, lr), state, lr };
  const fault =
    lr === 0 ? "has a learning rate of 0, as at the end of a schedule" : "does not record the learning rate";
  throw new InputError(`${label} ${fault}.\nPass one with --lr.`);
}

function unrecordedIn(states: AdamState[]): string[] {
  return (["beta1", "beta2", "eps", "step"] as const)
    .filter((setting) => states.some((state) => state[setting] === undefined))
    .map((setting) => (setting === "step" ? "a late step" : `${setting} ${DEFAULTS[setting]}`));
}

function skippedIn(entries: readonly FileEntry[], filter: Filter): Skipped[] {
  return skippedAmong(entries).filter(
    ({ name, code }) => filter.selects(name) && !(code === "bookkeeping" && isStepCounter(name)),
  );
}

export function refuseStateless({ label, entries }: Checkpoint, filter: Filter): never {
  const unread = unreadAmong(skippedIn(entries, filter));
  throw new InputError(
    `${label} has no Adam state (exp_avg and exp_avg_sq)${unread.length > 0 ? ` that can be read: ${listedNames(unread)} cannot be` : ""}.\n` +
      "Save optimizer.state_dict() with the weights, or pass a later checkpoint as well.",
  );
}

/** Undefined if the checkpoint has no Adam state. */
export async function fromMoments(
  checkpoint: Checkpoint,
  rate: number | undefined,
  search: Search,
): Promise<FoundUpdates | undefined> {
  const { label } = checkpoint;
  const { filter } = search;
  const paired = await adamStateOf(checkpoint, search, TWO_CHECKPOINTS);
  if (!paired) return undefined;
  const selected = weightsAmong(checkpoint.entries).filter(({ name }) => filter.selects(name));
  const weights = selected.flatMap((weight) => {
    const state = paired.states.get(weight);
    return state ? updateOf(weight, state, rate, label) : [];
  });
  if (weights.length === 0) throw new InputError(`the filters leave no weight of ${label} that has Adam state.`);
  const states = weights.map(({ state }) => state);
  const stateless = selected.filter((weight) => !paired.states.has(weight));
  const skipOf = (weight: HeldTensor): Skipped =>
    paired.ambiguous.has(weight)
      ? passedOver(weight, "ambiguous", "could pair either way")
      : passedOver(weight, "unpaired", "no Adam state");

  const assumed = ["The update is the last step, made again from the stored moments, without weight decay."];
  if (states.some(({ optimizer }) => !optimizer))
    assumed.push(
      "The state does not tell its optimizer, and Adam's step is assumed: LAMB and others keep the same moments.",
    );
  const { warnings } = paired;
  const unrecorded = unrecordedIn(states);
  if (unrecorded.length > 0) {
    const message = `not every setting is recorded. Assumed: ${listed(unrecorded, 4)}.`;
    warnings.push({ file: checkpoint.paths[0], code: "adam-settings-assumed", message });
  }
  return {
    source: "adam",
    optimizers: [...new Set(states.map(({ optimizer = "Adam" }) => optimizer))],
    learningRates: [...new Set(weights.map(({ lr }) => lr))],
    assumed,
    warnings,
    weights,
    leftOut: sumOf(stateless, (weight) => (paired.ambiguous.has(weight) ? countOf(weight.values) : 0)),
    skipped: [...skippedIn([...checkpoint.entries, ...paired.beside], filter), ...stateless.map(skipOf)],
  };
}
