/** Why two checkpoints' difference may not be one update: they are far apart, or were rounded before they were saved. */

import type { Contents } from "../../inputs/adam/contents.js";
import type { HeldTensor } from "../../inputs/open-tensors.js";
import { COUNTER_KEYS, stepsOfPaths } from "../../model/steps.js";
import { counted, quoted } from "../../support/text.js";
import { countOf, hasCodes, quantisationOf, readNumbers, type Values } from "../../tensor/values.js";
import type { Distance, Doubt } from "./result.js";

function counterOf(contents: Contents, pattern: RegExp): number {
  const name = [...contents.notes.keys()].find((key) => pattern.test(key)) ?? contents.matching(pattern)[0]?.input;
  return name === undefined ? Number.NaN : Number(contents.number(name) ?? contents.notes.get(name));
}

function distanceInPaths(checkpoints: Contents[]): Distance[] {
  const paths = checkpoints.map(({ entries }) => entries[0].file);
  const { steps, unit } = stepsOfPaths(paths);
  const [earlier, later] = steps.values();
  return later === undefined ? [] : [{ unit, count: Math.abs(later - earlier) }];
}

export function distanceBetween(earlier: Contents, later: Contents): Distance | undefined {
  const counted = COUNTER_KEYS.map(([unit, pattern]) => ({
    unit,
    count: Math.abs(counterOf(later, pattern) - counterOf(earlier, pattern)),
  }));
  const known = [...counted.filter(({ count }) => count > 0), ...distanceInPaths([earlier, later])];
  return known.find(({ unit }) => unit === "step") ?? known[0];
}

const SAMPLE = 1024;
/** Fewer distinct values may all be round by design, as those of a mask or a fresh norm are. */
const FEWEST_DISTINCT = 64;
/** The bits of a float32's fraction that are zero in every FP16 and BF16 value. */
const BELOW_16_BITS = 2 ** 13 - 1;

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
export function narrowDoubt(later: HeldTensor[]): Doubt | undefined {
  for (const { name, values } of later) {
    const storage = narrowStorageOf(values);
    if (!storage) continue;
    const reason = `${quoted(name)} is stored as ${storage}, where a lost update leaves no trace`;
    return { code: "already-narrow", reason };
  }
  return undefined;
}

export function distanceDoubt(apart: Distance | undefined): Doubt | undefined {
  if (!apart) return { code: "distance-unknown", reason: "the checkpoints do not say how many steps apart they are" };
  if (apart.count === 1 && apart.unit === "step") return undefined;
  return { code: "steps-apart", reason: `the checkpoints are ${counted(apart.count, apart.unit)} apart` };
}
