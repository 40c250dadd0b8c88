/** Measures a span with the SIMD kernel, block by block, in the narrowest lanes that give the right answer. */
import { FP32 } from "../../numerics/formats.js";
import { ceilLog2, floorLog2, isPowerOfTwo, powerOfTwo } from "../../numerics/powers.js";
import { assignScales } from "../../numerics/scaling.js";
import { addSquares } from "../../numerics/square-sum.js";
import { decodeInto, valueTable } from "../../tensor/decode.js";
import { type Dtype, fitsFloat32 } from "../../tensor/dtypes.js";
import type { Job } from "../job.js";
import { byteCounts } from "../patterns.js";
import { measureScalar } from "../scalar-block.js";
import { type Block, blocksOf, type Span } from "../spans.js";
import { addToOctave, type Tally, widenRange } from "../tally.js";
import { type CastPlan, castBlock, type Prepared, planCast } from "./cast.js";
import { type Lanes, loadKernel } from "./kernel.js";

/** In float32 lanes a block's top octave is moved to here. Sums of squares then neither overflow nor lose a term. */
const SINGLE_TOP_OCTAVE = 55;
const SINGLE_FLOOR = 2 ** -40;
/** Float64 lanes take magnitudes up to this many octaves from 1, which leaves room for a loss scale and a square. */
const DOUBLE_OCTAVES = 200;
/** Counting octaves in pairs saves time only if it outweighs emptying a table of 65,536 pairs. */
const PAIRS_FROM = 2 ** 18;

class SimdMeasurer {
  private readonly kernel = loadKernel();
  private readonly plans: CastPlan[];
  private readonly isSingle: boolean;
  private readonly needsDoubles: boolean;

  constructor(
    private readonly dtype: Dtype,
    private readonly job: Job,
    private readonly tally: Tally,
    private readonly countsPairs: boolean,
  ) {
    this.plans = job.casts.map((cast) => planCast(cast, isPowerOfTwo(job.scale)));
    this.isSingle = fitsFloat32(dtype);
    this.needsDoubles = this.plans.some(({ single }) => !single);
    this.kernel.octaves.fill(0);
    if (countsPairs) this.kernel.patterns.fill(0);
  }

  /** The block as floats in the kernel's memory. */
  private floatsOf({ stored }: Block): Float32Array | Float64Array {
    const { dtype, kernel, isSingle } = this;
    const count = stored.length / dtype.bytes;
    const buffer = stored.buffer as ArrayBuffer;
    if (isSingle && dtype.bytes === 4) return new Float32Array(buffer, stored.byteOffset, count);
    const floats = (isSingle ? kernel.singles : kernel.doubles).subarray(0, count);
    if (isSingle) kernel.lookUp(stored, valueTable(dtype));
    else decodeInto(stored, dtype, floats);
    return floats;
  }

  /** Counts NaN and Inf and puts zeros in their place, so that no other pass needs to think of them. */
  private dropNonFinite(floats: Float32Array | Float64Array): { nan: number; inf: number } {
    let nan = 0;
    let inf = 0;
    for (let index = 0; index < floats.length; index++) {
      if (Number.isFinite(floats[index])) continue;
      if (Number.isNaN(floats[index])) nan++;
      else inf++;
      floats[index] = 0;
    }
    return { nan, inf };
  }

  private widened(floats: Float32Array | Float64Array): Float64Array {
    const doubles = this.kernel.doubles.subarray(0, floats.length);
    doubles.set(floats);
    this.kernel.double.survey(doubles.byteOffset, doubles.byteLength);
    return doubles;
  }

  /** Takes the histogram and the energy of the surveyed block, and leaves it prepared. */
  private takeStatistics(lanes: Lanes, bytes: number, factor: number): number {
    const { kernel, tally } = this;
    if (this.countsPairs && lanes === kernel.single) kernel.countOctavePairs(bytes);
    else lanes.countOctaves(bytes);
    lanes.prepare(bytes, factor);
    addSquares(tally.energy, 1 / factor, kernel.results[0]);
    tally.nonzero += kernel.results[1];
    return kernel.results[1];
  }

  measure(block: Block): void {
    const { kernel, job, tally, plans } = this;
    const { results, single, double } = kernel;
    const floats = this.floatsOf(block);
    const native = this.isSingle ? single : double;
    native.survey(floats.byteOffset, floats.byteLength);
    const dropped = results[1] < Infinity ? undefined : this.dropNonFinite(floats);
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

    const factor = powerOfTwo(Math.min(SINGLE_TOP_OCTAVE - floorLog2(maxAbs), FP32.maxExponent));
    const inSingles = this.isSingle && minAbs >= FP32.minNormal && minAbs * factor >= SINGLE_FLOOR;
    const smallest = minAbs * job.scale;
    const largest = maxAbs * job.scale;
    let nonzero = 0;
    if (inSingles) {
      const bytes = floats.byteLength;
      nonzero = this.takeStatistics(single, bytes, factor);
      const prepared: Prepared = {
        lanes: single,
        results,
        bytes,
        nonzero,
        smallest,
        largest,
        factor,
        shift: factor / job.scale,
      };
      for (let index = 0; index < plans.length; index++) {
        if (plans[index].single) castBlock(plans[index], prepared, tally.casts[index]);
      }
      if (!this.needsDoubles) return;
    }

    const doubles = this.isSingle ? this.widened(floats) : (floats as Float64Array);
    const bytes = doubles.byteLength;
    if (!inSingles) nonzero = this.takeStatistics(double, bytes, 1);
    if (inSingles || job.scale !== 1) double.prepare(bytes, job.scale);
    const prepared: Prepared = {
      lanes: double,
      results,
      bytes,
      nonzero,
      smallest,
      largest,
      factor: job.scale,
      shift: 1,
    };
    const scalable = { length: doubles.length, peakOf: kernel.peakOf, setScale: kernel.setScale };
    plans.forEach((plan, index) => {
      if (inSingles && plan.single) return;
      if (plan.cast.scaling) assignScales(scalable, plan.cast, block, job.scale);
      castBlock(plan, prepared, tally.casts[index]);
    });
  }

  /** Moves the kernel's octave counts to the tally. */
  finish(): void {
    const { kernel, tally } = this;
    const pairs = this.countsPairs ? byteCounts(kernel.patterns) : undefined;
    if (tally.nonzero === 0) return;
    const last = Math.min(ceilLog2(tally.maxAbs), DOUBLE_OCTAVES);
    for (let octave = Math.max(ceilLog2(tally.minAbs), -DOUBLE_OCTAVES); octave <= last; octave++) {
      // A key is a biased exponent, less one. Float32's key 255 holds the zeros.
      const count = kernel.octaves[octave + 1022] + ((octave + 126 < 255 && pairs?.[octave + 126]) || 0);
      if (count > 0) addToOctave(tally, octave, count);
    }
  }
}

export function measureSimd(span: Span, job: Job, tally: Tally): void {
  const measurer = new SimdMeasurer(span.values.dtype, job, tally, span.count >= PAIRS_FROM);
  for (const block of blocksOf(span, job.casts, loadKernel().stored)) measurer.measure(block);
  measurer.finish();
}
