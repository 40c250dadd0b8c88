/** Loads the SIMD kernel, and gives its functions and its memory their types. */
import { instantiate } from "../../support/package.js";

/** The passes for one width of lane. They leave what they find in `results`. */
export interface Lanes {
  laneBytes: 4 | 8;
  survey(from: number, bytes: number): void;
  countOctaves(bytes: number): void;
  prepare(bytes: number, factor: number, countsPairs: boolean): void;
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
  findRunAmaxes(from: number, runs: number): void;
  roundRuns(
    from: number,
    runs: number,
    scaled: boolean,
    fractionBits: number,
    minNormal: number,
    largest: number,
    rounding: number,
    flushBelow: number,
    zero: number,
  ): void;
  quantiseRuns(
    from: number,
    runs: number,
    fractionBits: number,
    lowest: number,
    minNormal: number,
    largest: number,
    rounding: number,
    ftz: boolean,
  ): void;
  sumLosses(from: number, runs: number, minNormal: number): number;
  addWeights(from: number, count: number, share: number, squared: boolean, isFirst: boolean): void;
  weighErrors(from: number, count: number): number;
}

/** The passes that exist once. The files in `assembly` say what each does. */
interface Passes {
  countPatterns(from: number, bytes: number, mask: number): void;
  singleFactor(minAbs: number, maxAbs: number): number;
  measurePlainBlocks(
    from: number,
    bytes: number,
    casts: number,
    lossScale: number,
    mostAmax: number,
    countsPairs: boolean,
  ): number;
  amaxOfBfloat16(from: number, bytes: number): number;
  countGroups(from: number, end: number, groupBytes: number): number;
  takeCounts(scaleNumber: number): number;
  widenBfloat16(from: number, count: number): void;
  layRuns(count: number, rowLength: number, width: number, firstRowEnd: number, firstRunEnd: number): number;
  scaleByAmax(runs: number, lossScale: number, largest: number, towardZero: boolean): void;
  scaleByOctave(runs: number, lossScale: number, topOctave: number, most: number): void;
  scaleInTwoLevels(
    runs: number,
    lossScale: number,
    largest: number,
    tensorScale: number,
    fractionBits: number,
    minNormal: number,
    lowest: number,
    highest: number,
  ): void;
  spreadScales(runs: number): void;
  castRuns(
    runs: number,
    shift: number,
    fractionBits: number,
    minNormal: number,
    nonzeroEdge: number,
    normalEdge: number,
    overflowEdge: number,
    largest: number,
  ): void;
  narrow(count: number): void;
  packIntegers(count: number, zero: number): void;
  pack(count: number, codeBits: number, fractionBits: number, minNormal: number): void;
  sumWeights(count: number): number;
}

export interface Kernel extends Passes {
  single: Lanes;
  double: Lanes;
  /** Decodes codes to `singles`, through the value of each. */
  lookUp(from: number, count: number, values: Float32Array): void;
  buffer: ArrayBuffer;
  results: Float64Array;
  /** Where a read lands, and where one for amaxes does meanwhile. */
  stored: Uint8Array;
  ahead: Uint8Array;
  copied: Uint8Array;
  singles: Float32Array;
  doubles: Float64Array;
  runAmaxes: Float64Array;
  runScales: Float64Array;
  codes: Uint8Array;
  weights: Float64Array;
  plainCasts: Float64Array;
  octaves: Uint32Array;
  patterns: Uint32Array;
  scaleNumbers: Uint8Array;
}

/** Values in a block. Its magnitudes and reciprocals stay in L1, and float32 sums this short lose under 3e-5. */
export const BLOCK_LENGTH = 4096;
/** Bytes in one read. They stay in L2. */
export const READ_BYTES = 2 ** 18;

/** The build leaves room for this many tables of counts. It is every scale that NVFP4 has, and one for empty groups. */
export const MOST_SCALES = 128;

let loaded: Kernel | undefined;

export function loadKernel(): Kernel {
  if (loaded) return loaded;
  const { exports, memory } = instantiate("kernel.wasm");
  const at = (name: string): number => Number(exports[name]);
  const { buffer } = memory;
  const lanes = (laneBytes: 4 | 8): Lanes => {
    const passes = Object.entries(exports).filter(([name]) => name.endsWith(String(8 * laneBytes)));
    return { laneBytes, ...Object.fromEntries(passes.map(([name, pass]) => [name.slice(0, -2), pass])) } as Lanes;
  };
  const lookUp = exports.lookUp as (from: number, count: number, codeBytes: number) => void;
  let tabled: Float32Array | undefined;
  loaded = {
    ...(exports as unknown as Passes),
    single: lanes(4),
    double: lanes(8),
    lookUp(from, count, values) {
      if (tabled !== values) new Float32Array(buffer, at("TABLE"), values.length).set(values);
      tabled = values;
      lookUp(from, count, values.length > 256 ? 2 : 1);
    },
    buffer,
    results: new Float64Array(buffer, at("RESULTS"), 8),
    stored: new Uint8Array(buffer, at("STORED"), READ_BYTES),
    ahead: new Uint8Array(buffer, at("AHEAD"), READ_BYTES),
    copied: new Uint8Array(buffer, at("COPIED"), 4 * BLOCK_LENGTH),
    singles: new Float32Array(buffer, at("SINGLES"), BLOCK_LENGTH),
    doubles: new Float64Array(buffer, at("DOUBLES"), BLOCK_LENGTH),
    runAmaxes: new Float64Array(buffer, at("RUN_AMAXES"), BLOCK_LENGTH),
    runScales: new Float64Array(buffer, at("RUN_SCALES"), BLOCK_LENGTH),
    codes: new Uint8Array(buffer, at("CODES"), 4 * BLOCK_LENGTH),
    weights: new Float64Array(buffer, at("WEIGHTS"), BLOCK_LENGTH),
    plainCasts: new Float64Array(buffer, at("PLAIN_CASTS"), 2 ** 13),
    octaves: new Uint32Array(buffer, at("OCTAVES"), 2048),
    patterns: new Uint32Array(buffer, at("PATTERNS"), 2 ** 16),
    scaleNumbers: new Uint8Array(buffer, at("SCALE_NUMBERS"), 2 ** 15),
  };
  return loaded;
}
