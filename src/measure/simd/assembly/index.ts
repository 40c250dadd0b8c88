// The SIMD kernel, in AssemblyScript. `../kernel.ts` is its other side.
// The generic passes are not named here: scripts/both-widths.js exports each for float32 and for float64 lanes.
import "./casts";

export { countPatterns, singleFactor } from "./block";
export { lookUp, widenBfloat16 } from "./copies";
export { amaxOfBfloat16, countGroups, takeCounts } from "./groups";
export * from "./layout";
export { measurePlainBlocks } from "./plain-blocks";
export { narrow, pack, packIntegers, sumWeights } from "./rounding";
export { layRuns, scaleByAmax, scaleByOctave, scaleInTwoLevels, spreadScales } from "./runs";
export { castRuns } from "./scaled";
