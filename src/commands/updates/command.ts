import { type Checkpoint, readCheckpoint, type Search } from "../../inputs/adam/checkpoint.js";
import { unreadWarnings } from "../../inputs/adam/state.js";
import { operandOf } from "../../inputs/open-tensors.js";
import type { Cast } from "../../numerics/casts.js";
import { castsOf, castWarnings, type Options, refuseScaled } from "../../options/common.js";
import { type Context, withContext } from "../../options/context.js";
import * as flags from "../../options/flags.js";
import { parsePositive } from "../../options/quantities.js";
import { sumOf } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import { counted, grouped } from "../../support/text.js";
import { countOf } from "../../tensor/values.js";
import { type CommandSpec, outcomeOf } from "../spec.js";
import { betweenCheckpoints } from "./from-checkpoints.js";
import { fromMoments, refuseStateless } from "./from-moments.js";
import { doubtAbout, gateOf } from "./gate.js";
import { countUpdates, type UpdateCounts } from "./lost.js";
import type { FoundUpdates, LostUpdates, UpdatesResult } from "./result.js";
import { viewOf } from "./view.js";

type UpdatesOptions = Options & { lr?: string; oneUpdate?: boolean };

async function findUpdates(
  paths: string[],
  { lr, oneUpdate = false }: UpdatesOptions,
  search: Search,
): Promise<FoundUpdates> {
  const rate = lr === undefined ? undefined : parsePositive(lr, "--lr");
  if (rate && paths.length > 1)
    throw new InputError("--lr is for one checkpoint with Adam state. With two, the update is their difference.");
  if (oneUpdate && paths.length === 1) throw new InputError("--one-update is for two checkpoints.");
  const checkpoints: Checkpoint[] = [];
  for (const path of paths) checkpoints.push(await readCheckpoint([path], search));
  const [earlier, later] = checkpoints;
  if (!later) return (await fromMoments(earlier, rate, search)) ?? refuseStateless(earlier, search.filter);

  const difference = betweenCheckpoints(earlier, later, search.filter, oneUpdate);
  const doubt = difference.cannotTell;
  if (!doubt) return difference;
  // The earlier checkpoint's state serves where the later has none, or a schedule has ended at a rate of 0.
  for (const checkpoint of [later, earlier]) {
    try {
      const step = await fromMoments(checkpoint, undefined, search);
      const why = `The step is from Adam's state in ${checkpoint.label}, since ${doubt.reason}.`;
      if (step) return { ...step, assumed: [why, ...step.assumed], apart: difference.apart };
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      doubt.stateFault ??= error.message.split("\n")[0];
    }
  }
  return difference;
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
  const { weights, warnings, skipped, leftOut, ...origin } = await findUpdates(paths, options, context);
  const byWeight = await countUpdates(weights, casts, context);
  const counts = byWeight.flat();
  const tensors = weights.map((weight, index) => ({
    ...operandOf(weight),
    count: countOf(weight.values),
    casts: pooledByCast(byWeight[index], casts),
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

export const UPDATES: CommandSpec = {
  arguments: {
    "<checkpoint>": "the weights; alone, it must also hold Adam's state, or lie beside it",
    "[later-checkpoint]": "the same weights a step later, or after a LoRA merge",
  },
  flags: {
    Formats: { ...flags.formats(), ...flags.BEHAVIOUR },
    Input: {
      "--lr <rate>": "the learning rate, in place of the checkpoint's",
      "--one-update": "the two checkpoints are one step or one LoRA merge apart",
      ...flags.filters("scan"),
      ...flags.LAYOUT,
      ...flags.THREADS,
    },
    "Gate (exit code 1)": {
      "--check": "fail if a format loses 5% of the updates, or if that cannot be told",
      "--allow-unread": "data that cannot be read does not fail the gate",
    },
    Output: { "--all": "list every tensor", ...flags.AS_JSON },
  },
  examples: [
    "updates checkpoint.pt",
    "updates checkpoint.pt --lr 1e-5 -f bf16 --check",
    "updates base/ merged/ --one-update",
  ],
  run: async (paths, options, surroundings) =>
    outcomeOf(await withContext(options, surroundings, (context) => updates(paths, options, context)), viewOf),
};
