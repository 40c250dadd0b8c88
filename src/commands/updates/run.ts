import { type Checkpoint, readCheckpoint, type Search, unreadWarnings } from "../../inputs/adam/checkpoint.js";
import { operandOf } from "../../inputs/open-tensors.js";
import type { Cast } from "../../numerics/casts.js";
import { castsOf, castWarnings, type Options, refuseScaled, type Surroundings } from "../../options/common.js";
import { type Context, withContext } from "../../options/context.js";
import { parsePositive } from "../../options/quantities.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { counted, grouped, printable } from "../../support/text.js";
import { countOf } from "../../tensor/values.js";
import { type Outcome, outcomeOf } from "../spec.js";
import { betweenCheckpoints } from "./from-checkpoints.js";
import { fromMoments, noStateError } from "./from-moments.js";
import { doubtAbout, gateOf } from "./gate.js";
import { countUpdates, type UpdateCounts } from "./lost.js";
import type { Doubt, FoundUpdates, LostUpdates, UpdatesResult } from "./result.js";
import { viewOf } from "./view.js";

type UpdatesOptions = Options & { lr?: string; oneUpdate?: boolean };

/** The earlier checkpoint's state serves where the later has none, or a schedule has ended at a rate of 0. */
async function stepInstead(checkpoints: Checkpoint[], doubt: Doubt, search: Search): Promise<FoundUpdates | Doubt> {
  let stateFault: string | undefined;
  for (const checkpoint of checkpoints.toReversed()) {
    try {
      const found = await fromMoments(checkpoint, undefined, search);
      if (!found) continue;
      const why = `The step is from Adam's state in ${printable(checkpoint.path)}, since ${doubt.reason}.`;
      return { ...found, assumed: [why, ...found.assumed] };
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      stateFault ??= error.message.split("\n")[0];
    }
  }
  return { ...doubt, stateFault };
}

/** `isOneUpdate` is the user's word that two checkpoints differ by one update. */
async function findUpdates(
  paths: string[],
  rate: number | undefined,
  isOneUpdate: boolean,
  search: Search,
): Promise<FoundUpdates> {
  const checkpoints: Checkpoint[] = [];
  for (const path of paths)
    checkpoints.push({ path, contents: await readCheckpoint([path], search.holder, search.reading) });
  const [earlier, later] = checkpoints;
  if (!later) {
    const found = await fromMoments(earlier, rate, search);
    if (!found) throw noStateError(earlier, search.filter);
    return found;
  }
  const difference = betweenCheckpoints(earlier, later, search.filter, isOneUpdate);
  if (!difference.cannotTell) return difference;
  const step = await stepInstead(checkpoints, difference.cannotTell, search);
  return "weights" in step ? { ...step, apart: difference.apart } : { ...difference, cannotTell: step };
}

function pooledByCast(counts: UpdateCounts[], casts: Cast[]): Record<string, LostUpdates> {
  const updates = sumOf(counts, (own) => own.updates);
  return Object.fromEntries(
    casts.map(({ id }, index) => {
      const lost = sumOf(counts, (own) => own.casts[index].lost);
      const overflow = sumOf(counts, (own) => own.casts[index].overflow);
      return [id, { updates, lost, ...(overflow > 0 && { overflow }) }];
    }),
  );
}

async function updates(paths: string[], options: UpdatesOptions, context: Context): Promise<UpdatesResult> {
  const casts = castsOf(options);
  refuseScaled(casts);
  const rate = options.lr === undefined ? undefined : parsePositive(options.lr, "--lr");
  if (rate && paths.length > 1)
    throw new InputError("--lr is for one checkpoint with Adam state. With two, the update is their difference.");
  const isOneUpdate = options.oneUpdate === true;
  if (isOneUpdate && paths.length === 1) throw new InputError("--one-update is for two checkpoints.");
  const found = await findUpdates(paths, rate, isOneUpdate, context);
  const { weights, warnings, skipped, leftOut, ...origin } = found;
  const counts = await countUpdates(weights, casts, context);
  const tensors = weights.map((weight, index) => ({
    ...operandOf(weight),
    count: countOf(weight.values),
    casts: pooledByCast([counts[index]], casts),
  }));
  const nonFinite = sumOf(counts, (own) => own.nonFinite);
  const count = sumOf(tensors, (tensor) => tensor.count);
  const moved = sumOf(counts, (own) => own.updates);
  if (nonFinite > 0 && moved === 0) {
    throw new InputError(
      `there is no finite update to count: ${grouped(nonFinite)} of ${counted(count, "weight")} or their updates are NaN or Inf.\n` +
        "Pass a checkpoint from before the run diverged.",
    );
  }
  if (nonFinite > 0) {
    const message = `${counted(nonFinite, "weight")} or their updates are NaN or Inf, and are not counted.`;
    warnings.push({ file: null, code: "non-finite-input", message });
  }
  const total = { count, unmoved: count - nonFinite - moved, nonFinite, leftOut, casts: pooledByCast(counts, casts) };
  const result = {
    ...origin,
    cannotTell: doubtAbout(total, origin.cannotTell),
    warnings: [...castWarnings(casts), ...context.inputWarnings(), ...unreadWarnings(skipped), ...warnings],
    tensors,
    total,
    skipped,
  };
  return { ...result, gate: options.check ? gateOf(result, options.allowUnread === true) : null };
}

export async function run(paths: string[], options: UpdatesOptions, surroundings: Surroundings): Promise<Outcome> {
  return outcomeOf(await withContext(options, surroundings, (context) => updates(paths, options, context)), viewOf);
}
