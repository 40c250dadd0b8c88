/** Measures a span with the SIMD kernel, block by block, in the narrowest lanes that give the right answer. */

import type { Cast } from "../../numerics/casts.js";
import { FP32, type Scaling } from "../../numerics/formats.js";
import { ceilLog2, powerOfTwo } from "../../numerics/powers.js";
import { addSquares } from "../../numerics/square-sum.js";
import { type Dtype, fitsFloat32 } from "../../tensor/dtypes.js";
import { byteCounts } from "../patterns/uniform.js";
import { measureScalar } from "../scalar.js";
import { type Block, blocksOf, type Span } from "../spans.js";
import type { Job } from "../tally.js";
import { addToOctave, type Tally, widenRange } from "../tally.js";
import { type CastPlan, castBlock, castRuns, type Prepared, plansFor } from "./cast.js";
import { dropNonFinite, type Floats, floatsOf, lanesOf } from "./floats.js";
import { BLOCK_LENGTH, type Lanes, loadKernel, READ_BYTES } from "./kernel.js";
import { measurePlainBlocks, plainJobOf } from "./plain-blocks.js";
import { findRuns, scaleRuns } from "./runs.js";

/** Float64 lanes take magnitudes up to this many octaves from 1, which leaves room for a loss scale and a square. */
const DOUBLE_OCTAVES = 200;
/** The key of octave 0 in each kind of lane: its biased exponent, less one. */
const DOUBLE_KEY = 1022;
const SINGLE_KEY = 126;
/** Counting octaves in pairs saves time only if it outweighs emptying a table of 65,536 pairs. */
const PAIRS_FROM = 2 ** 18;

class SimdMeasurer {
  private readonly kernel = loadKernel();
  private readonly plans: CastPlan[];
  /** The scaling whose runs of this block the kernel holds. */
  private runsOf: Scaling | null = null;
  private runs = 0;

  constructor(
    private readonly dtype: Dtype,
    private readonly job: Job,
    private readonly tally: Tally,
    private readonly countsPairs: boolean,
  ) {
    this.plans = plansFor(job);
    this.kernel.octaves.fill(0, DOUBLE_KEY - DOUBLE_OCTAVES, DOUBLE_KEY + DOUBLE_OCTAVES + 1);
    if (countsPairs) this.kernel.patterns.fill(0);
  }

  private prepare(lanes: Lanes, bytes: number, factor: number, minAbs: number, maxAbs: number): Prepared {
    const { results } = this.kernel;
    const { scale } = this.job;
    lanes.prepare(bytes, factor, this.countsPairs);
    return {
      lanes,
      results,
      bytes,
      squares: results[0],
      nonzero: results[1],
      smallest: minAbs * scale,
      largest: maxAbs * scale,
      factor,
      shift: factor / scale,
    };
  }

  private addEnergy({ factor, squares, nonzero }: Prepared): void {
    addSquares(this.tally.energy, 1 / factor, squares);
    this.tally.nonzero += nonzero;
  }

  /** Gives the kernel a scaled cast's scales, and returns the number of runs. Casts that tile alike share their amaxes. */
  private findScales(floats: Floats, cast: Cast, block: Block): number {
    const { rows, columns } = this.runsOf ?? {};
    if (rows !== cast.scaling?.rows || columns !== cast.scaling?.columns) {
      this.runs = findRuns(floats, block.start, block.tiles[cast.id]);
      this.runsOf = cast.scaling;
    }
    scaleRuns(this.runs, cast, block.tensorAmax, this.job.scale);
    return this.runs;
  }

  /** Gives the casts that are left for float64 lanes, by their places in the job. */
  private castInSingles(floats: Floats, block: Block, prepared: Prepared): number[] {
    const left: number[] = [];
    for (let index = 0; index < this.plans.length; index++) {
      const plan = this.plans[index];
      const result = this.tally.casts[index];
      if (!plan.single) left.push(index);
      else if (!plan.cast.scaling) castBlock(plan, prepared, result);
      else if (!castRuns(plan, this.findScales(floats, plan.cast, block), prepared, result)) left.push(index);
    }
    return left;
  }

  /** Gives the bytes that the block takes as float64. One that is stored so has been surveyed already. */
  private surveyAsDoubles(floats: Floats): number {
    const { doubles, double } = this.kernel;
    const bytes = 8 * floats.length;
    if (lanesOf(floats) === double) return bytes;
    doubles.set(floats);
    double.survey(doubles.byteOffset, bytes);
    return bytes;
  }

  private castInDoubles(floats: Floats, block: Block, prepared: Prepared, places: Iterable<number>): void {
    for (const index of places) {
      const plan = this.plans[index];
      if (plan.cast.scaling) this.kernel.spreadScales(this.findScales(floats, plan.cast, block));
      castBlock(plan, prepared, this.tally.casts[index]);
    }
  }

  measure(block: Block): void {
    const { kernel, job, tally } = this;
    const { results, single, double } = kernel;
    const floats = floatsOf(block.stored, this.dtype);
    const native = lanesOf(floats);
    native.survey(floats.byteOffset, floats.byteLength);
    const dropped = results[1] < Infinity ? undefined : dropNonFinite(floats);
    if (dropped) native.survey(floats.byteOffset, floats.byteLength);
    const minAbs = results[0];
    const maxAbs = results[1];
    if (minAbs < powerOfTwo(-DOUBLE_OCTAVES) || maxAbs > powerOfTwo(DOUBLE_OCTAVES)) {
      measureScalar(block, this.dtype, job, tally);
      return;
    }
    tally.count += floats.length;
    tally.nan += dropped?.nan ?? 0;
    tally.inf += dropped?.inf ?? 0;
    if (maxAbs === 0) return;
    widenRange(tally, minAbs, maxAbs);
    this.runsOf = null;

    const factor = native === single ? kernel.singleFactor(minAbs, maxAbs) : 0;
    if (factor === 0) {
      const bytes = this.surveyAsDoubles(floats);
      double.countOctaves(bytes);
      let prepared = this.prepare(double, bytes, 1, minAbs, maxAbs);
      this.addEnergy(prepared);
      if (job.scale !== 1) prepared = this.prepare(double, bytes, job.scale, minAbs, maxAbs);
      this.castInDoubles(floats, block, prepared, this.plans.keys());
      return;
    }
    if (!this.countsPairs) single.countOctaves(floats.byteLength);
    const prepared = this.prepare(single, floats.byteLength, factor, minAbs, maxAbs);
    this.addEnergy(prepared);
    const left = this.castInSingles(floats, block, prepared);
    if (left.length === 0) return;
    const bytes = this.surveyAsDoubles(floats);
    this.castInDoubles(floats, block, this.prepare(double, bytes, job.scale, minAbs, maxAbs), left);
  }

  /** Moves the kernel's octave counts to the tally. */
  finish(): void {
    const { kernel, tally } = this;
    const pairs = this.countsPairs ? byteCounts(kernel.patterns) : undefined;
    if (tally.nonzero === 0) return;
    const last = Math.min(ceilLog2(tally.maxAbs), DOUBLE_OCTAVES);
    for (let octave = Math.max(ceilLog2(tally.minAbs), -DOUBLE_OCTAVES); octave <= last; octave++) {
      let count = kernel.octaves[octave + DOUBLE_KEY];
      // The key past float32's last holds the zeros.
      if (pairs && octave >= -SINGLE_KEY && octave <= FP32.maxExponent + 1) count += pairs[octave + SINGLE_KEY];
      if (count > 0) addToOctave(tally, octave, count);
    }
  }
}

export function measureSimd(span: Span, job: Job, tally: Tally): void {
  const { dtype } = span.values;
  const { stored: buffer } = loadKernel();
  const countsPairs = span.count >= PAIRS_FROM;
  const measurer = new SimdMeasurer(dtype, job, tally, countsPairs);
  const plain = dtype.bytes === 4 && fitsFloat32(dtype) ? plainJobOf(job) : undefined;
  for (const block of blocksOf(span, job.casts, buffer, plain ? READ_BYTES / 4 : BLOCK_LENGTH)) {
    if (!plain) {
      measurer.measure(block);
      continue;
    }
    const { stored, start } = block;
    for (let at = 0; at < stored.length; at += 4 * BLOCK_LENGTH) {
      at += measurePlainBlocks(at === 0 ? stored : stored.subarray(at), plain, job.scale, countsPairs, tally);
      if (at < stored.length) {
        measurer.measure({ ...block, start: start + at / 4, stored: stored.subarray(at, at + 4 * BLOCK_LENGTH) });
      }
    }
  }
  measurer.finish();
}
