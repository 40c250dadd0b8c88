/** Measures how far a span of one tensor is from the reference's, and how far its type or scheme alone would take it. */

import { BlockReader, loadPairKernel, PAIR_BLOCK } from "../../measure/paired/kernel.js";
import { type Pair, type PairSpan, type Running, runOnPairs } from "../../measure/pairs.js";
import { MEASURE_SPAN } from "../../measure/tensor.js";
import { defineTask } from "../../measure/threads/task.js";
import type { Cast } from "../../numerics/casts.js";
import { floorLog2, powerOfTwo } from "../../numerics/powers.js";
import { addSquares, addSum, emptySum, type SquareSum } from "../../numerics/square-sum.js";
import type { Grain } from "../../tensor/encoding.js";
import { equivalentCast, grainOf, hasCodes } from "../../tensor/values.js";
import { LEAST_MASK } from "./clamped.js";
import { importanceTest, RUN } from "./importance.js";
import { castWithTiles, stepReader } from "./steps.js";
import { clampedError, mostError, type Stretch, stretchLength } from "./stretches.js";
import type { TensorPair } from "./twins.js";

/** Beyond 2^±this, float64 has no room for the square of a small difference. */
const PLAIN_OCTAVES = 200;
const FLOAT64_GRID = { fractionBits: 52, minNormal: powerOfTwo(-1022), max: Number.MAX_VALUE };

export interface Differences {
  reference: SquareSum;
  error: SquareSum;
  /** The error of the cast, or of rounding to the stored steps. */
  cast: SquareSum;
  /** The least that is expected of the type. */
  noise: SquareSum;
  maxAbs: number;
  /** Where the other is NaN or Inf and the reference is not the same; where an Inf was clamped; where both are alike. */
  nonFinite: number;
  madeFinite: number;
  sharedNonFinite: number;
  firstNonFinite?: number;
  /** The first place where the reference's NaN or Inf became an ordinary number. */
  firstErased?: number;
  /** The worst of those that are far beyond their own rounding. */
  stretch?: Stretch;
}

function noDifferences(): Differences {
  const sums = { reference: emptySum(), error: emptySum(), cast: emptySum(), noise: emptySum() };
  return { ...sums, maxAbs: 0, nonFinite: 0, madeFinite: 0, sharedNonFinite: 0 };
}

function isWorse(stretch: Stretch, found: Differences): boolean {
  return stretch.error > (found.stretch?.error ?? 0);
}

export function mergeDifferences(parts: readonly Differences[]): Differences {
  const total = noDifferences();
  for (const part of parts) {
    for (const sum of ["reference", "error", "cast", "noise"] as const) addSum(total[sum], part[sum]);
    for (const count of ["nonFinite", "madeFinite", "sharedNonFinite"] as const) total[count] += part[count];
    total.maxAbs = Math.max(total.maxAbs, part.maxAbs);
    total.firstNonFinite ??= part.firstNonFinite;
    total.firstErased ??= part.firstErased;
    if (part.stretch && isWorse(part.stretch, total)) total.stretch = part.stretch;
  }
  return total;
}

/** Counts the pairs that are not both finite, and sets them to zero. Gives the largest magnitude of the rest. */
function setAsideNonFinite(
  blocks: Float64Array[],
  start: number,
  count: number,
  leastClamp: number,
  found: Differences,
): number {
  const [reference, other, steps] = blocks;
  let amax = 0;
  for (let index = 0; index < count; index++) {
    const size = Math.max(Math.abs(reference[index]), Math.abs(other[index]));
    if (size < Infinity) {
      if (size > amax) amax = size;
      continue;
    }
    if (Number.isFinite(other[index])) {
      if (Math.sign(reference[index]) * other[index] >= leastClamp) found.madeFinite++;
      else found.firstErased ??= start + index;
    } else if (Object.is(other[index], reference[index])) found.sharedNonFinite++;
    else {
      found.nonFinite++;
      found.firstNonFinite ??= start + index;
    }
    reference[index] = 0;
    other[index] = 0;
    steps[index] = 0;
  }
  return amax;
}

/** Sums a span block by block. */
class Summer {
  readonly found = noDifferences();
  private readonly kernel = loadPairKernel();
  private readonly blocks = this.kernel.slots.map(({ block }) => block);

  constructor(
    private readonly grid: typeof FLOAT64_GRID,
    private readonly hasSteps: boolean,
    private readonly grain: Grain | undefined,
    private readonly isFitted: ((start: number) => boolean) | undefined,
  ) {}

  private isOff(from: number, to: number, error: number, most: number): boolean {
    if (error <= most) return false;
    const [reference, other] = this.blocks;
    return !this.grain || error - clampedError(reference.subarray(from, to), other.subarray(from, to)) > most;
  }

  /** Whether a stretch that is off would pass without its runs that an importance matrix explains. */
  private isOnPurpose(start: number, from: number, to: number, most: number): boolean {
    if (!this.isFitted) return false;
    const [reference, other] = this.blocks.map((block) => block.slice(from, to));
    for (let at = 0; at < other.length; at += RUN)
      if (this.isFitted(start + from + at)) other.set(reference.subarray(at, at + RUN), at);
    const error = reference.reduce((sum, value, index) => sum + (other[index] - value) ** 2, 0);
    return error - clampedError(reference, other) <= most;
  }

  /** The blocks hold the values over `unit`. False, with nothing summed, if they hold NaN or Inf. */
  add(start: number, count: number, unit = 1): boolean {
    const { found, grid, hasSteps, grain } = this;
    const stride = stretchLength(grain);
    const { passes, results } = this.kernel;
    const minNormal = Math.min(grid.minNormal / unit, 2 ** PLAIN_OCTAVES);
    let squares = 0;
    let errors = 0;
    let noises = 0;
    let castErrors = 0;
    let largest = 0;
    for (let from = 0; from < count; from += stride) {
      const length = Math.min(stride, count - from);
      passes.sumDifferences(from, from + length, grid.fractionBits, minNormal);
      const error = results[1];
      if (!(error < Infinity)) return false;
      const castError = hasSteps ? passes.sumStepNoise(from, from + length, grain?.hasZero === true) : results[3];
      const expected = Math.max(results[2], castError);
      const most = mostError(expected, results[0], grain);
      if (this.isOff(from, from + length, error, most)) {
        const stretch = {
          start: start + from,
          count: length,
          error: unit * Math.sqrt(error / length),
          expected: unit * Math.sqrt(expected / length),
        };
        // Asking why reads other rows, so it is left for the few stretches that would be the worst so far.
        if (isWorse(stretch, found) && !this.isOnPurpose(start, from, from + length, most)) found.stretch = stretch;
      }
      squares += results[0];
      errors += error;
      noises += results[2];
      castErrors += castError;
      largest = Math.max(largest, results[4]);
    }
    addSquares(found.reference, unit, squares);
    addSquares(found.error, unit, errors);
    addSquares(found.noise, unit, noises);
    addSquares(found.cast, unit, castErrors);
    found.maxAbs = Math.max(found.maxAbs, unit * largest);
    return true;
  }

  /** For blocks with NaN or Inf, and for float64, whose squares may not fit. */
  addWithCare(start: number, count: number): void {
    const leastClamp = Math.min(this.grid.max, LEAST_MASK);
    const amax = setAsideNonFinite(this.blocks, start, count, leastClamp, this.found);
    const isPlain = amax === 0 || Math.abs(floorLog2(amax)) < PLAIN_OCTAVES;
    const unit = isPlain ? 1 : powerOfTwo(floorLog2(amax));
    if (!isPlain) for (const block of this.blocks) for (let index = 0; index < count; index++) block[index] /= unit;
    this.add(start, count, unit);
  }
}

/** `scheme` is the cast that quantises as the other's scheme does, if there is one. `span` then has its amaxes. */
function differencesOf({ span, others: [other], scheme }: PairSpan<Pair & { scheme?: Cast }>): Differences {
  const { slots } = loadPairKernel();
  const end = span.start + span.count;
  const hasSteps = hasCodes(other);
  const grain = grainOf(other);
  const readers = [new BlockReader(slots[0], span.values, end), new BlockReader(slots[1], other, end)];
  if (hasSteps) readers.push(new BlockReader(slots[2], other, end, stepReader(span, grain)));
  // A scale can put a scheme's normal range anywhere. Its floor is half its noise, as a block's amax is often exact.
  const grid = scheme ? { ...FLOAT64_GRID, fractionBits: scheme.format.fractionBits + 1 } : other.dtype.format;
  const isFitted = other.encoding === "coded" ? importanceTest(span.values, other) : undefined;
  const summer = new Summer(grid ?? FLOAT64_GRID, hasSteps, grain, isFitted);
  const isWide = span.values.dtype.bytes === 8 || other.dtype.bytes === 8;
  for (let start = span.start; start < end; start += PAIR_BLOCK) {
    const count = Math.min(PAIR_BLOCK, end - start);
    for (const reader of readers) reader.widen(start, count);
    if (isWide || !summer.add(start, count)) summer.addWithCare(start, count);
  }
  if (!scheme) return summer.found;
  // The stored scales may be what is wrong, so the cast is simulated from the reference alone.
  return { ...summer.found, cast: MEASURE_SPAN.run({ span, job: { casts: [scheme], scale: 1 } }).casts[0].error };
}

export const FIND_DIFFERENCES = defineTask("differences", differencesOf);

export async function findDifferences(pairs: TensorPair[], running: Running): Promise<Map<TensorPair, Differences>> {
  const work = pairs.map(({ reference, other }) => {
    const scheme = equivalentCast(other.values);
    const grain = grainOf(other.values);
    const casts = scheme ? [scheme] : [];
    if (grain) casts.push(castWithTiles(grain));
    return { values: reference.values, others: [other.values], scheme, casts };
  });
  const bySpan = await runOnPairs(FIND_DIFFERENCES, work, running);
  return new Map(pairs.map((pair, index) => [pair, mergeDifferences(bySpan[index])]));
}
