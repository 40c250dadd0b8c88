// The kernel for tensors side by side, in AssemblyScript. ../kernel.ts is its other half.
export { sumDifferences, sumStepNoise } from "./differences";
export { BLOCK_BYTES, BLOCKS, FORMATS, RESULTS, STORED, TABLES } from "./layout";
export { countSingleBlocks } from "./single-updates";
export { adamSteps, countApplied, countAppliedAny, prepareUpdates } from "./updates";
export { widenBfloats, widenCodes, widenSingles } from "./widen";
