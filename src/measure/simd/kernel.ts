/** Loads the SIMD kernel, and gives its functions and its memory their types. */
import { instantiate } from "../../support/package.js";

/** The passes for one width of lane. They leave what they find in `results`. */
export interface Lanes {
  laneBytes: 4 | 8;
  survey(from: number, bytes: number): void;
  countOctaves(bytes: number): void;
  prepare(bytes: number, factor: number): void;
  castNormal(bytes: number, fractionBits: number, towardZero: boolean): void;
  castSmall(bytes: number, fractionBits: number, minNormal: number, nonzeroEdge: number, normalEdge: number): void;
  castAny(
    bytes: number,
    fractionBits: number,
    minNormal: number,
    nonzeroEdge: number,
    normalEdge: number,
    overflowEdge: number,
    largest: number,
    towardZero: boolean,
    ftz: boolean,
    scaled: boolean,
  ): void;
}

export interface Kernel {
  single: Lanes;
  double: Lanes;
  countPatterns(from: number, bytes: number): void;
  countOctavePairs(bytes: number): void;
  /** Decodes the codes in `stored`, which lies in the kernel's memory, to `singles`. */
  lookUp(stored: Uint8Array, values: Float32Array): void;
  /** On `doubles`, for the next scaled cast. */
  peakOf(start: number, end: number): number;
  setScale(start: number, end: number, scale: number): void;
  results: Float64Array;
  /** Where a read lands. */
  stored: Uint8Array;
  singles: Float32Array;
  doubles: Float64Array;
  octaves: Uint32Array;
  patterns: Uint32Array;
}

/** Values in a block. Its magnitudes and reciprocals stay in L1, and float32 sums this short lose under 3e-5. */
export const BLOCK_LENGTH = 4096;
/** Bytes in one read. They stay in L2. */
export const READ_BYTES = 2 ** 18;

let loaded: Kernel | undefined;

export function loadKernel(): Kernel {
  if (loaded) return loaded;
  const { exports, memory } = instantiate("kernel.wasm");
  const { buffer } = memory;
  const at = (name: string): number => Number(exports[name]);
  const lanes = (laneBytes: 4 | 8): Lanes => {
    const passes = ["survey", "countOctaves", "prepare", "castNormal", "castSmall", "castAny"];
    return {
      laneBytes,
      ...Object.fromEntries(passes.map((pass) => [pass, exports[`${pass}${8 * laneBytes}`]])),
    } as Lanes;
  };
  const lookUp = exports.lookUp as (from: number, count: number, codeBytes: number) => void;
  let tabled: Float32Array | undefined;
  loaded = {
    lookUp(stored, values) {
      if (tabled !== values) new Float32Array(buffer, at("TABLE"), values.length).set(values);
      tabled = values;
      const codeBytes = values.length > 256 ? 2 : 1;
      lookUp(stored.byteOffset, stored.length / codeBytes, codeBytes);
    },
    peakOf: exports.peakOf as Kernel["peakOf"],
    setScale: exports.setScale as Kernel["setScale"],
    single: lanes(4),
    double: lanes(8),
    countPatterns: exports.countPatterns as Kernel["countPatterns"],
    countOctavePairs: exports.countOctavePairs as Kernel["countOctavePairs"],
    results: new Float64Array(buffer, at("RESULTS"), 8),
    stored: new Uint8Array(buffer, at("STORED"), READ_BYTES),
    singles: new Float32Array(buffer, at("SINGLES"), BLOCK_LENGTH),
    doubles: new Float64Array(buffer, at("DOUBLES"), BLOCK_LENGTH),
    octaves: new Uint32Array(buffer, at("OCTAVES"), 2048),
    patterns: new Uint32Array(buffer, at("PATTERNS"), 2 ** 16),
  };
  return loaded;
}
