// What the kernel knows of the span at hand and of each cast, with their sums so far. `../sums.ts` gives and takes them.
import { largestOf, sumOf } from "./lanes";
import { BLOCK, CASTS, OCTAVES, SUMS } from "./layout";

/** As in ROUNDINGS. */
export const NEAREST_EVEN: f64 = 0;
export const TOWARD_ZERO: f64 = 2;

/** As in SCALE_RULES. */
export const UNSCALED: f64 = 0;
export const BY_AMAX: f64 = 1;
export const OCTAVE_UP: f64 = 3;

@unmanaged
export class Cast {
  overflow: f64;
  underflow: f64;
  subnormal: f64;
  squares: f64;
  flushedSquares: f64;
  relativeSum: f64;
  relativeMax: f64;

  fractionBits: f64;
  storageBits: f64;
  isInteger: f64;
  /** The powers of two of the format's lowest and highest exponent. */
  lowestOctave: f64;
  topOctave: f64;
  minNormal: f64;
  largest: f64;
  /** Added to each result: -0 changes nothing, and 0 takes the sign from a negative zero. */
  zero: f64;
  /** A negative edge says that the edge itself is past it. */
  nonzeroEdge: f64;
  normalEdge: f64;
  overflowEdge: f64;
  rounding: f64;
  ftz: f64;
  scaleRule: f64;
  /** The format of the inner of two scales. They are 0 where there is one. */
  scaleFractionBits: f64;
  scaleMinNormal: f64;
  scaleSmallest: f64;
  scaleLargest: f64;

  static at(place: usize): Cast {
    return changetype<Cast>(CASTS + place * offsetof<Cast>());
  }

  /** The lanes hold `factor` times the stored magnitudes. */
  addErrors<F>(squares: v128, flushedSquares: v128, relativeSum: v128, relativeMax: v128, factor: f64): void {
    this.squares += sumOf<F>(squares) / (factor * factor);
    this.flushedSquares += sumOf<F>(flushedSquares) / (factor * factor);
    this.relativeSum += sumOf<F>(relativeSum);
    this.relativeMax = max(this.relativeMax, min(largestOf<F>(relativeMax), 1));
  }

  /** Of the `present` values, so many stayed nonzero, and so many normal. */
  addCounts(present: f64, nonzero: f64, normal: f64): void {
    this.underflow += present - nonzero;
    this.subnormal += nonzero - normal;
    // The error of a value that became zero is 1, and a value times its reciprocal is only nearly that.
    if (present > (this.ftz ? normal : nonzero)) this.relativeMax = 1;
  }
}

@unmanaged
class Span {
  nonzero: f64;
  nan: f64;
  inf: f64;
  minAbs: f64;
  maxAbs: f64;
  energy: f64;
  lossScale: f64;
  tensorAmax: f64;
}

/** The block that has been prepared. */
@unmanaged
class Block {
  bytes: usize;
  /** Of its stored magnitudes. */
  minAbs: f64;
  maxAbs: f64;
  /** A lane holds a stored magnitude times this. */
  factor: f64;
  nonzero: f64;
  /** Of the lanes. */
  squares: f64;
}

export const span = changetype<Span>(SUMS);
export const block = changetype<Block>(BLOCK);

export function beginSpan(lossScale: f64, tensorAmax: f64): void {
  memory.fill(SUMS, 0, offsetof<Span>());
  // The keys of the 256 octaves on each side of 1.
  memory.fill(OCTAVES + 4 * 768, 0, 4 * 512);
  span.minAbs = Infinity;
  span.lossScale = lossScale;
  span.tensorAmax = tensorAmax;
}
