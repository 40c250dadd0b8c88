/** Loads the SIMD kernel, and gives its functions and its memory their types. The files in `assembly` say what each does. */
import { instantiate } from "../../support/package.js";
import { valueTable } from "../../tensor/decode.js";
import type { Dtype } from "../../tensor/dtypes.js";

/** The passes for one width of lane. A `place` is a cast's, among those that the span began with. */
export interface Lanes {
  survey(from: number, bytes: number): number;
  castBlock(place: number): void;
  findRunAmaxes(from: number, runs: number): void;
  roundRuns(place: number, from: number, runs: number): void;
  quantiseRuns(place: number, from: number, runs: number): void;
  addWeights(from: number, count: number, share: number, squared: boolean, isFirst: boolean): void;
  weighErrors(from: number, count: number): number;
}

/** The passes that exist once. */
interface Passes {
  beginSpan(lossScale: number, tensorAmax: number): void;
  lookUp(from: number, count: number, codeBytes: number): void;
  widenBfloat16(from: number, count: number): void;
  amaxOfBfloat16(from: number, bytes: number): number;

  prepareSingles(countsPairs: boolean): boolean;
  prepareDoubles(isTallied: boolean): void;
  measurePlainBlocks(from: number, bytes: number, casts: number, countsPairs: boolean): number;
  foldOctavePairs(): void;

  layRuns(count: number, rowLength: number, width: number, firstRowEnd: number, firstRunEnd: number): number;
  scaleRuns(place: number, runs: number): void;
  spreadScales(runs: number): void;
  castRuns(place: number, runs: number): boolean;

  countPatterns(from: number, bytes: number, mask: number): void;
  listPatterns(codeBytes: number, isTabled: boolean, oddCode: number): void;
  castListed(place: number, scale: number): void;
  beginGroups(): void;
  countGroups(place: number, from: number, bytes: number, groupBytes: number): boolean;
  endGroups(place: number, isWhole: boolean): void;

  narrow(count: number): void;
  pack(place: number, count: number): void;
  sumWeights(count: number): number;
}

export interface Kernel extends Passes {
  single: Lanes;
  double: Lanes;
  /** Gives the kernel the value of each code of a narrow type. */
  tabulate(dtype: Dtype): void;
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
  sums: Float64Array;
  casts: Float64Array;
  octaves: Uint32Array;
  patterns: Uint32Array;
}

/** Values in a block. Its magnitudes and reciprocals stay in L1, and float32 sums this short lose under 3e-5. */
export const BLOCK_LENGTH = 4096;
/** Bytes in one read. With fewer, each thread would spend 25 ms on optimising the way to the system call. */
export const READ_BYTES = 2 ** 20;

let loaded: Kernel | undefined;

export function loadKernel(): Kernel {
  if (loaded) return loaded;
  const { exports, memory } = instantiate("kernel.wasm");
  const at = (name: string): number => Number(exports[name]);
  const { buffer } = memory;
  const lanes = (bits: string): Lanes => {
    const passes = Object.entries(exports).filter(([name]) => name.endsWith(bits));
    return Object.fromEntries(passes.map(([name, pass]) => [name.slice(0, -2), pass])) as unknown as Lanes;
  };
  let tabled: string | undefined;
  loaded = {
    ...(exports as unknown as Passes),
    single: lanes("32"),
    double: lanes("64"),
    tabulate(dtype) {
      if (tabled !== dtype.name) new Float32Array(buffer, at("TABLE")).set(valueTable(dtype));
      tabled = dtype.name;
    },
    buffer,
    results: new Float64Array(buffer, at("RESULTS"), 1),
    stored: new Uint8Array(buffer, at("STORED"), READ_BYTES),
    ahead: new Uint8Array(buffer, at("AHEAD"), READ_BYTES),
    copied: new Uint8Array(buffer, at("COPIED"), 4 * BLOCK_LENGTH),
    singles: new Float32Array(buffer, at("SINGLES"), BLOCK_LENGTH),
    doubles: new Float64Array(buffer, at("DOUBLES"), BLOCK_LENGTH),
    runAmaxes: new Float64Array(buffer, at("RUN_AMAXES"), BLOCK_LENGTH),
    runScales: new Float64Array(buffer, at("RUN_SCALES"), BLOCK_LENGTH),
    codes: new Uint8Array(buffer, at("CODES"), 4 * BLOCK_LENGTH),
    weights: new Float64Array(buffer, at("WEIGHTS"), BLOCK_LENGTH),
    sums: new Float64Array(buffer, at("SUMS"), 6),
    casts: new Float64Array(buffer, at("CASTS"), (at("OCTAVES") - at("CASTS")) / 8),
    octaves: new Uint32Array(buffer, at("OCTAVES"), 2048),
    patterns: new Uint32Array(buffer, at("PATTERNS"), 2 ** 16),
  };
  return loaded;
}
