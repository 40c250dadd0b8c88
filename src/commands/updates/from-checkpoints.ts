/** Each weight's update as its change from one checkpoint to a later one, and why that may not be one update. */

import type { Checkpoint } from "../../inputs/adam/checkpoint.js";
import { momentsIn, refuseRepeatedNames } from "../../inputs/adam/state.js";
import type { Filter } from "../../inputs/filter.js";
import { skippedAmong } from "../../inputs/inputs.js";
import { matchTensors } from "../../inputs/matching.js";
import { type HeldTensor, isTensor } from "../../inputs/open-tensors.js";
import { isOptimizerState } from "../../model/optimizer.js";
import { COUNTER_KEYS, stepsOfPaths } from "../../model/steps.js";
import { unreadAmong } from "../../report/coverage.js";
import { InputError } from "../../support/errors.js";
import { counted, listedNames, quoted, shapeText } from "../../support/text.js";
import { sameShape } from "../../tensor/shape.js";
import { countOf, hasCodes, quantisationOf, readNumbers, type Values } from "../../tensor/values.js";
import { type Distance, type Doubt, type FoundUpdates, passedOver } from "./result.js";

const SAMPLE = 1024;
/** Fewer distinct values may all be round by design, as those of a mask or a fresh norm are. */
const FEWEST_DISTINCT = 64;
/** The bits of a float32's fraction that are zero in every FP16 and BF16 value. */
const BELOW_16_BITS = 2 ** 13 - 1;

function counterOf(checkpoint: Checkpoint, pattern: RegExp): number {
  const name = [...checkpoint.notes.keys()].find((key) => pattern.test(key)) ?? checkpoint.matching(pattern)[0]?.input;
  return name === undefined ? Number.NaN : Number(checkpoint.number(name) ?? checkpoint.notes.get(name));
}

function distanceBetween(earlier: Checkpoint, later: Checkpoint): Distance | undefined {
  const known = COUNTER_KEYS.map(([unit, pattern]) => ({
    unit,
    count: Math.abs(counterOf(later, pattern) - counterOf(earlier, pattern)),
  })).filter(({ count }) => count > 0);
  const { steps, unit } = stepsOfPaths([earlier.entries[0].file, later.entries[0].file]);
  const [first, second] = steps.values();
  if (second !== undefined) known.push({ unit, count: Math.abs(second - first) });
  return known.find(({ unit }) => unit === "step") ?? known[0];
}

function wasWidened(values: Values): boolean {
  const sample = new Float64Array(Math.min(countOf(values), SAMPLE));
  readNumbers(values, 0, sample);
  const distinct = new Set(new Uint32Array(Float32Array.from(sample).buffer));
  return distinct.size >= FEWEST_DISTINCT && [...distinct].every((bits) => (bits & BELOW_16_BITS) === 0);
}

/** Such as "bfloat16". Undefined for a tensor that has all of float32's precision. */
function narrowStorageOf(values: Values): string | undefined {
  if (values.dtype.bytes <= 2 || hasCodes(values)) return quantisationOf(values)?.quantised ?? values.dtype.name;
  return wasWidened(values) ? `16-bit values in ${values.dtype.name}` : undefined;
}

/** Only the later weights need be wide: a BF16 base and its merge in FP32 differ by just the update. */
function narrowDoubt(later: HeldTensor[]): Doubt | undefined {
  for (const { name, values } of later) {
    const storage = narrowStorageOf(values);
    if (!storage) continue;
    const reason = `${quoted(name)} is stored as ${storage}, where a lost update leaves no trace`;
    return { code: "already-narrow", reason };
  }
  return undefined;
}

function distanceDoubt(apart: Distance | undefined): Doubt | undefined {
  if (!apart) return { code: "distance-unknown", reason: "the checkpoints do not say how many steps apart they are" };
  if (apart.count === 1 && apart.unit === "step") return undefined;
  return { code: "steps-apart", reason: `the checkpoints are ${counted(apart.count, apart.unit)} apart` };
}

function partsOf(checkpoint: Checkpoint, filter: Filter): { weights: HeldTensor[]; state: HeldTensor[] } {
  const moments = momentsIn(checkpoint);
  const isState = (tensor: HeldTensor): boolean => isOptimizerState(tensor.name) || moments.has(tensor);
  const tensors = checkpoint.entries.filter(isTensor).filter(({ name }) => filter.selects(name));
  return { weights: tensors.filter((tensor) => !isState(tensor)), state: tensors.filter(isState) };
}

export function betweenCheckpoints(
  earlier: Checkpoint,
  later: Checkpoint,
  filter: Filter,
  isOneUpdate: boolean,
): FoundUpdates {
  const { weights: before, state } = partsOf(earlier, filter);
  const { weights: after, state: laterState } = partsOf(later, filter);
  refuseRepeatedNames(after);
  const lone = before.length === 1 && after.length === 1;
  const twins = lone ? new Map([[before[0], after[0]]]) : matchTensors(before, after);
  if (twins.size === 0) {
    const isState = after.length === 0 && laterState.length > 0;
    throw new InputError(
      `the checkpoints have no weight in common: ${earlier.label} has ${listedNames(before) || "none"}, and ${later.label} has ${listedNames(after) || "none"}.` +
        (isState ? "\nFor a model and its optimizer, pass the folder that holds both." : ""),
    );
  }
  const weights = before.flatMap((weight) => {
    const twin = twins.get(weight)?.values;
    if (!twin) return [];
    const { name, values } = weight;
    if (sameShape(twin.shape, values.shape) && countOf(twin) === countOf(values)) return { ...weight, others: [twin] };
    throw new InputError(
      `${quoted(name)} has shape ${shapeText(values.shape)} in ${earlier.label}, and ${shapeText(twin.shape)} in ${later.label}.\nLeave it out with --exclude.`,
    );
  });
  const matched = new Set(twins.values());
  const unreadLater = unreadAmong(skippedAmong(later.entries));
  const unreadNames = new Set(unreadLater.map(({ name }) => name));
  const onlyBefore = before.filter((weight) => !twins.has(weight) && !unreadNames.has(weight.name));
  const onlyAfter = after.filter((weight) => !matched.has(weight));
  const apart = distanceBetween(earlier, later);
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
      ...[...skippedAmong(earlier.entries), ...unreadLater].filter(({ name }) => filter.selects(name)),
      ...state.map((tensor) => passedOver(tensor, "optimizer-state", "optimizer state")),
      ...onlyBefore.map((tensor) => passedOver(tensor, "missing", "only in the earlier checkpoint")),
      ...onlyAfter.map((tensor) => passedOver(tensor, "unpaired", "only in the later checkpoint")),
    ],
  };
}
