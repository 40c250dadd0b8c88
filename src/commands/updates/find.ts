/** Chooses where the updates come from: the change between two checkpoints, or Adam's state. */

import { type Checkpoint, readCheckpoint, type Search } from "../../inputs/adam/checkpoint.js";
import { InputError } from "../../support/errors.js";
import { printable } from "../../support/text.js";
import { betweenCheckpoints } from "./from-checkpoints.js";
import { fromMoments, noStateError } from "./from-moments.js";
import type { Doubt, FoundUpdates } from "./result.js";

interface Stated {
  rate?: number;
  /** The user's word that two checkpoints differ by one update. */
  isOneUpdate: boolean;
}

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

export async function findUpdates(paths: string[], stated: Stated, search: Search): Promise<FoundUpdates> {
  const checkpoints: Checkpoint[] = [];
  for (const path of paths)
    checkpoints.push({ path, contents: await readCheckpoint([path], search.holder, search.reading) });
  const [earlier, later] = checkpoints;
  if (!later) {
    const found = await fromMoments(earlier, stated.rate, search);
    if (!found) throw noStateError(earlier, search.filter);
    return found;
  }
  const difference = betweenCheckpoints(earlier, later, search.filter, stated.isOneUpdate);
  if (!difference.cannotTell) return difference;
  const step = await stepInstead(checkpoints, difference.cannotTell, search);
  return "weights" in step ? { ...step, apart: difference.apart } : { ...difference, cannotTell: step };
}
