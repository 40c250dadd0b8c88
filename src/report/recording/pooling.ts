/** Pools the results of one step's lines by name, and takes the loss scale out of the gradients. Any thread can do it. */

import { emptyTally, merge, type Tally, widenRange } from "../../measure/tally.js";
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

/** The scale is a power of two unless the user has chosen otherwise, and then the histogram moves by the nearest. */
function tallyOf({ count, masked, zeros, nan, inf, minAbs, maxAbs, rms, histogram }: Result, scale: number): Tally {
  const tally = emptyTally(0);
  tally.count = count - masked;
  tally.nonzero = tally.count - nan - inf - zeros;
  tally.nan = nan;
  tally.inf = inf;
  if (tally.nonzero === 0) return tally;
  widenRange(tally, (minAbs ?? maxAbs) / scale, maxAbs / scale);
  addSquares(tally.energy, rms / scale, tally.nonzero + zeros);
  // To take over the list, with a count of 0 where its lowest key was, spares the collector a copy of each.
  tally.lowestOctave = histogram[0] - 1 + ceilLog2(maxAbs / scale) - ceilLog2(maxAbs);
  tally.octaves = histogram;
  histogram[0] = 0;
  while (histogram.at(-1) === 0) histogram.pop();
  return tally;
}

/** A result by itself. What its line says of the loss scaler concerns only a gradient. */
function pooledOf(result: Result, line: Record<string, unknown>, origin: number, order: number): Pooled {
  const { name, role, dtype, shape, site, masked } = result;
  const isScaled = isGradient(result);
  const scale = isScaled && typeof line.lossScale === "number" && line.lossScale > 0 ? line.lossScale : 1;
  return {
    name,
    role,
    dtype,
    shape,
    site,
    masked,
    origin,
    order,
    worstOrigin: origin,
    saturates: result.saturates === true,
    stepSkipped: isScaled && line.skipped === true,
    scaleUnknown: isScaled && line.scaleUnknown === true,
    tally: tallyOf(result, scale),
  };
}

/** Adds what a later line or rank gave. */
export function addPooled(results: Map<string, Pooled>, part: Pooled): void {
  const pooled = results.get(part.name);
  if (!pooled) return void results.set(part.name, part);
  const { role, dtype, shape, site, origin, order, tally } = part;
  if (order < pooled.order) Object.assign(pooled, { role, dtype, shape, site, origin, order });
  const { nan, inf, maxAbs } = pooled.tally;
  if (nan + inf === 0 && (tally.nan + tally.inf > 0 || tally.maxAbs > maxAbs)) pooled.worstOrigin = part.worstOrigin;
  merge(pooled.tally, tally);
  pooled.masked += part.masked;
  pooled.saturates &&= part.saturates;
  pooled.stepSkipped ||= part.stepSkipped;
  pooled.scaleUnknown ||= part.scaleUnknown;
}

/** It is given some ranks' lines of one step, rank by rank. */
export const POOL_LINES = defineTask("pool lines", (ranks: (LinePlace & { origin: number })[][]): PooledLines => {
  const all: PooledLines = { results: new Map(), fields: [] };
  for (const lines of ranks) {
    let order = 0;
    for (const line of lines) {
      const { fields, results } = parseResults(line);
      all.fields.push(fields);
      if (!isRecord(fields)) continue;
      for (const result of results) addPooled(all.results, pooledOf(result, fields, line.origin, order++));
    }
  }
  return all;
});
