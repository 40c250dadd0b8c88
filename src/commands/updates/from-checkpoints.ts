/** Each weight's update as its change from one checkpoint to a later one. */

import { type Checkpoint, momentsIn, refuseRepeatedNames } from "../../inputs/adam/checkpoint.js";
import type { Filter } from "../../inputs/filter.js";
import { type Skipped, skippedAmong } from "../../inputs/inputs.js";
import { matchTensors } from "../../inputs/matching.js";
import { type HeldTensor, isTensor } from "../../inputs/open-tensors.js";
import { isOptimizerState } from "../../model/optimizer.js";
import { unreadAmong } from "../../report/coverage.js";
import { InputError } from "../../support/errors.js";
import { listedNames, printable, quoted, shapeText } from "../../support/text.js";
import { sameShape } from "../../tensor/shape.js";
import { countOf } from "../../tensor/values.js";
import { distanceBetween, distanceDoubt, narrowDoubt } from "./doubts.js";
import type { FoundUpdates } from "./result.js";

function passedOver(tensors: readonly HeldTensor[], code: string, reason: string): Skipped[] {
  return tensors.map(({ file, name }) => ({ file, name, code, reason }));
}

function partsOf({ contents }: Checkpoint, filter: Filter): { weights: HeldTensor[]; state: HeldTensor[] } {
  const moments = momentsIn(contents);
  const isState = (tensor: HeldTensor): boolean => isOptimizerState(tensor.name) || moments.has(tensor);
  const tensors = contents.entries.filter(isTensor).filter(({ name }) => filter.selects(name));
  return { weights: tensors.filter((tensor) => !isState(tensor)), state: tensors.filter(isState) };
}

export function betweenCheckpoints(
  earlier: Checkpoint,
  later: Checkpoint,
  filter: Filter,
  isOneUpdate: boolean,
): FoundUpdates {
  const [earlierPath, laterPath] = [earlier, later].map(({ path }) => printable(path));
  const { weights: before, state } = partsOf(earlier, filter);
  const { weights: after, state: laterState } = partsOf(later, filter);
  refuseRepeatedNames(after);
  const lone = before.length === 1 && after.length === 1;
  const twins = lone ? new Map([[before[0], after[0]]]) : matchTensors(before, after);
  if (twins.size === 0) {
    const isState = after.length === 0 && laterState.length > 0;
    throw new InputError(
      `the checkpoints have no weight in common: ${earlierPath} has ${listedNames(before) || "none"}, and ${laterPath} has ${listedNames(after) || "none"}.` +
        (isState ? "\nFor a model and its optimizer, pass the folder that holds both." : ""),
    );
  }
  const weights = before.flatMap((weight) => {
    const twin = twins.get(weight)?.values;
    if (!twin) return [];
    const { name, values } = weight;
    if (sameShape(twin.shape, values.shape) && countOf(twin) === countOf(values)) return { ...weight, others: [twin] };
    throw new InputError(
      `${quoted(name)} has shape ${shapeText(values.shape)} in ${earlierPath}, and ${shapeText(twin.shape)} in ${laterPath}.\nLeave it out with --exclude.`,
    );
  });
  const matched = new Set(twins.values());
  const unreadLater = unreadAmong(skippedAmong(later.contents.entries));
  const unreadNames = new Set(unreadLater.map(({ name }) => name));
  const onlyBefore = before.filter((weight) => !twins.has(weight) && !unreadNames.has(weight.name));
  const onlyAfter = after.filter((weight) => !matched.has(weight));
  const apart = distanceBetween(earlier.contents, later.contents);
  return {
    source: "difference",
    learningRates: [],
    apart,
    cannotTell: narrowDoubt([...matched]) ?? (isOneUpdate ? undefined : distanceDoubt(apart)),
    assumed: ["The whole change between the two checkpoints is taken as one update."],
    warnings: [],
    weights,
    leftOut: 0,
    skipped: [
      ...[...skippedAmong(earlier.contents.entries), ...unreadLater].filter(({ name }) => filter.selects(name)),
      ...passedOver(state, "optimizer-state", "optimizer state"),
      ...passedOver(onlyBefore, "missing", "only in the earlier checkpoint"),
      ...passedOver(onlyAfter, "unpaired", "only in the later checkpoint"),
    ],
  };
}
