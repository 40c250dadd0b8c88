/** Pools the results of one step's lines by name, and takes the loss scale out of the gradients. Any thread can do it. */

import { addToOctave, emptyTally, merge, type Tally, widenRange } from "../../measure/tally.js";
import { defineTask } from "../../measure/threads/task.js";
import { ceilLog2 } from "../../numerics/powers.js";
import { addSquares } from "../../numerics/square-sum.js";
import type { Result } from "../../read/recording/format.js";
import { type LinePlace, parseResults } from "../../read/recording/results.js";
import { isRecord } from "../../support/collections.js";
import { isGradient } from "../roles.js";

/** What describes it comes from the rank that has it earliest in the step. */
export interface Pooled extends Pick<Result, "name" | "role" | "dtype" | "shape" | "site" | "masked"> {
  /** The place of that rank's file among the run's. */
  origin: number;
  /** Its place in that rank's step. */
  order: number;
  /** The first rank with NaN or Inf or, with none, the one with the largest value. */
  worstOrigin: number;
  saturates: boolean;
  stepSkipped: boolean;
  scaleUnknown: boolean;
  tally: Tally;
}

export interface PooledLines {
  results: Map<string, Pooled>;
  /** All else that each line holds, as yet unchecked. */
  fields: unknown[];
}

/** Whether what comes from a later rank takes the place of the worst. */
function isWorse(later: Pick<Tally, "nan" | "inf">, laterMaxAbs: number, { nan, inf, maxAbs }: Tally): boolean {
  return nan + inf === 0 && (later.nan + later.inf > 0 || laterMaxAbs > maxAbs);
}

/** The scale is a power of two unless the user has chosen otherwise, and then the histogram moves by the nearest. */
function addFigures(tally: Tally, result: Result, scale: number): void {
  const { histogram, maxAbs, zeros, nan, inf } = result;
  const count = result.count - result.masked;
  const nonzero = count - nan - inf - zeros;
  tally.count += count;
  tally.nonzero += nonzero;
  tally.nan += nan;
  tally.inf += inf;
  if (nonzero === 0) return;
  widenRange(tally, (result.minAbs ?? maxAbs) / scale, maxAbs / scale);
  addSquares(tally.energy, result.rms / scale, nonzero + zeros);
  const lowest = histogram[0] + ceilLog2(maxAbs / scale) - ceilLog2(maxAbs);
  if (tally.octaves.length === 0 && histogram.at(-1) !== 0) {
    // To take over the list, with a count of 0 where its key was, spares the collector a copy of each.
    histogram[0] = 0;
    tally.octaves = histogram;
    tally.lowestOctave = lowest - 1;
    return;
  }
  for (let index = 1; index < histogram.length; index++)
    if (histogram[index] > 0) addToOctave(tally, lowest + index - 1, histogram[index]);
}

function describeAs(
  pooled: Pooled,
  { role, dtype, shape, site }: Result | Pooled,
  origin: number,
  order: number,
): void {
  Object.assign(pooled, { role, dtype, shape, site, origin, order });
}

function emptyPooled({ name, role, dtype, shape, site }: Result, origin: number, order: number): Pooled {
  return {
    name,
    role,
    dtype,
    shape,
    site,
    origin,
    order,
    worstOrigin: origin,
    masked: 0,
    saturates: true,
    stepSkipped: false,
    scaleUnknown: false,
    tally: emptyTally(0),
  };
}

/**
 * It is given some ranks' lines of one step, rank by rank. A result is added in place: with a record for each, 64 ranks
 * need about 100 MiB more.
 */
function poolLines(ranks: (LinePlace & { origin: number })[][]): PooledLines {
  const all: PooledLines = { results: new Map(), fields: [] };
  for (const lines of ranks) {
    let order = 0;
    for (const line of lines) {
      const { origin } = line;
      const { fields, results } = parseResults(line);
      all.fields.push(fields);
      const { lossScale, skipped, scaleUnknown } = isRecord(fields) ? fields : ({} as Record<string, unknown>);
      const gradientScale = typeof lossScale === "number" && lossScale > 0 ? lossScale : 1;
      for (const result of results) {
        let pooled = all.results.get(result.name);
        if (!pooled) {
          pooled = emptyPooled(result, origin, order);
          all.results.set(result.name, pooled);
        }
        if (order < pooled.order) describeAs(pooled, result, origin, order);
        order++;
        const isScaled = isGradient(result);
        const scale = isScaled ? gradientScale : 1;
        if (isWorse(result, result.maxAbs / scale, pooled.tally)) pooled.worstOrigin = origin;
        addFigures(pooled.tally, result, scale);
        pooled.masked += result.masked;
        pooled.saturates &&= result.saturates === true;
        pooled.stepSkipped ||= isScaled && skipped === true;
        pooled.scaleUnknown ||= isScaled && scaleUnknown === true;
      }
    }
  }
  return all;
}

export const POOL_LINES = defineTask("pool lines", poolLines);

/** Adds what later ranks gave. */
export function mergePooled(total: Map<string, Pooled>, later: Map<string, Pooled>): void {
  for (const part of later.values()) {
    const pooled = total.get(part.name);
    if (!pooled) {
      total.set(part.name, part);
      continue;
    }
    if (part.order < pooled.order) describeAs(pooled, part, part.origin, part.order);
    if (isWorse(part.tally, part.tally.maxAbs, pooled.tally)) pooled.worstOrigin = part.worstOrigin;
    merge(pooled.tally, part.tally);
    pooled.masked += part.masked;
    pooled.saturates &&= part.saturates;
    pooled.stepSkipped ||= part.stepSkipped;
    pooled.scaleUnknown ||= part.scaleUnknown;
  }
}
