/** Each weight's update as its change from one checkpoint to a later one. */

import type { Filter } from "../inputs/filter.js";
import { type ReadOptions, type Skipped, skippedAmong } from "../inputs/inputs.js";
import { matchTensors } from "../inputs/matching.js";
import { type HeldTensor, type Holder, isTensor } from "../inputs/open-tensors.js";
import { unreadAmong } from "../report/coverage.js";
import { InputError, type Warning } from "../support/errors.js";
import { counted, listedNames, printable, quoted, shapeText } from "../support/text.js";
import { sameShape } from "../tensor/shape.js";
import { countOf, hasCodes, quantisationOf } from "../tensor/values.js";
import { isOptimizerState, readCheckpoint, refuseRepeatedNames, weightsAmong } from "./checkpoint.js";
import type { FoundUpdates } from "./result.js";
import { type Distance, distanceBetween, isOneStep } from "./steps-apart.js";

function passedOver(tensors: readonly HeldTensor[], code: string, reason: string): Skipped[] {
  return tensors.map(({ file, name }) => ({ file, name, code, reason }));
}

function warningsAbout(weights: HeldTensor[], apart: Distance | undefined): Warning[] {
  const warnings: Warning[] = [];
  const narrow = weights.find(({ values }) => values.dtype.bytes <= 2 || hasCodes(values))?.values;
  if (narrow) {
    const storedAs = quantisationOf(narrow)?.quantised ?? narrow.dtype.name;
    const message = `the weights are stored as ${storedAs}, so updates that were already lost cannot be seen.`;
    warnings.push({ file: null, code: "already-narrow", message });
  }
  if (apart && !isOneStep(apart)) {
    const message =
      `the checkpoints are ${counted(apart.count, apart.unit)} apart. A single step is far smaller than their ` +
      "difference, and is lost far more often. Pass one checkpoint with its Adam state, or two from consecutive steps.";
    warnings.push({ file: null, code: "steps-apart", message });
  }
  return warnings;
}

export async function betweenCheckpoints(
  paths: string[],
  holder: Holder,
  reading: ReadOptions,
  filter: Filter,
): Promise<FoundUpdates> {
  const [earlierPath, laterPath] = paths.map(printable);
  const selecting = { ...reading, selects: filter.selects };
  const earlier = await readCheckpoint([paths[0]], holder, selecting);
  const later = await readCheckpoint([paths[1]], holder, selecting);
  const before = weightsAmong(earlier.members);
  const after = weightsAmong(later.members);
  refuseRepeatedNames(after);
  const lone = before.length === 1 && after.length === 1;
  const twins = lone ? new Map([[before[0], after[0]]]) : matchTensors(before, after);
  if (twins.size === 0) {
    const isState = after.length === 0 && later.members.some(isOptimizerState);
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
  const onlyBefore = before.filter((weight) => !twins.has(weight));
  const onlyAfter = after.filter((weight) => !matched.has(weight));
  const apart = distanceBetween(earlier, later);
  const skipped = [...skippedAmong(earlier.members), ...unreadAmong(skippedAmong(later.members))].filter(({ name }) =>
    filter.selects(name),
  );
  return {
    source: "difference",
    learningRates: [],
    apart,
    assumed: ["The whole change between the two checkpoints is taken as one update."],
    warnings: warningsAbout(weights, apart),
    weights,
    skipped: [
      ...skipped,
      ...passedOver(earlier.members.filter(isTensor).filter(isOptimizerState), "optimizer-state", "optimizer state"),
      ...passedOver(onlyBefore, "unpaired", "only in the earlier checkpoint"),
      ...passedOver(onlyAfter, "unpaired", "only in the later checkpoint"),
    ],
  };
}
