/** Parses a line and checks its results. A run has millions, and the workers read them, so this does without zod. */

import { readUpTo, type Source } from "../../bytes/source.js";
import { RESULT_ROLES } from "../../model/roles.js";
import { ceilLog2 } from "../../numerics/powers.js";
import { isRecord } from "../../support/collections.js";
import { InputError } from "../../support/errors.js";
import type { Result } from "./format.js";

/** Where a line lies. Plain data, so that it crosses threads. */
export interface LinePlace {
  text: Source;
  number: number;
}

export interface ParsedLine {
  /** Without its results, unless they are not all sound. */
  fields: unknown;
  /** Empty unless they are all sound. */
  results: Result[];
}

export function parseLine({ text, number }: LinePlace): unknown {
  const json = readUpTo(text, 0, text.size).toString();
  try {
    return JSON.parse(json);
  } catch {
    throw new InputError(
      `${text.label} is cut short or damaged: line ${number} is not whole.\nCopy it again, or record again.`,
    );
  }
}

const isCount = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) >= 0;
const isSize = (value: unknown): boolean => Number.isFinite(value) && (value as number) >= 0;
const isFlag = (value: unknown): boolean => value === undefined || typeof value === "boolean";

/** What `resultSchema` asks. */
export function isResult(value: unknown): value is Result {
  if (!isRecord(value)) return false;
  const { name, role, dtype, shape, minAbs, histogram, site } = value;
  return (
    typeof name === "string" &&
    typeof dtype === "string" &&
    (RESULT_ROLES as readonly unknown[]).includes(role) &&
    Array.isArray(shape) &&
    shape.every(isCount) &&
    isCount(value.count) &&
    isCount(value.zeros) &&
    isCount(value.nan) &&
    isCount(value.inf) &&
    isCount(value.masked) &&
    (minAbs === null || isSize(minAbs)) &&
    isSize(value.maxAbs) &&
    isSize(value.rms) &&
    Array.isArray(histogram) &&
    histogram.length <= 2100 &&
    histogram.every((count) => Number.isSafeInteger(count)) &&
    isFlag(value.product) &&
    isFlag(value.saturates) &&
    (site === undefined || typeof site === "string")
  );
}

/** What the schema cannot say: that the figures agree. */
export function isConsistent({ count, zeros, nan, inf, masked, minAbs, maxAbs, rms, histogram }: Result): boolean {
  let nonzero = 0;
  let last = 0;
  for (let index = 1; index < histogram.length; index++) {
    if (histogram[index] < 0) return false;
    if (histogram[index] > 0) last = index;
    nonzero += histogram[index];
  }
  if (count !== zeros + nan + inf + masked + nonzero) return false;
  if (nonzero === 0) return maxAbs === 0;
  const [lowest] = histogram;
  return minAbs !== null && minAbs > 0 && rms > 0 && lowest > -1100 && lowest + last - 1 === ceilLog2(maxAbs);
}

function areSound(results: unknown): results is Result[] {
  return Array.isArray(results) && results.every((result) => isResult(result) && isConsistent(result));
}

/** `checkedLine` finishes the check, and words any fault. */
export function parseResults(place: LinePlace): ParsedLine {
  const fields = parseLine(place);
  if (!isRecord(fields) || !areSound(fields.results)) return { fields, results: [] };
  return { fields: { ...fields, results: [] }, results: fields.results };
}
