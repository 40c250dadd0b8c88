// The SIMD kernel, in AssemblyScript. `../kernel.ts` is its other side.
// The generic passes are not named here: scripts/both-widths.js exports each for float32 and for float64 lanes.
export { prepareDoubles, prepareSingles } from "./block";
export { measurePlainBlocks } from "./casts";
export { lookUp, widenBfloat16 } from "./copies";
export { castListed, countPatterns, foldOctavePairs, listPatterns } from "./counts";
export { amaxOfBfloat16, beginGroups, countGroups, endGroups } from "./groups";
export * from "./layout";
export { beginSpan } from "./records";
export { narrow, pack, sumWeights } from "./rounding";
export { layRuns, scaleRuns, spreadScales } from "./runs";
export { castRuns } from "./scaled";
