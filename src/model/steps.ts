/** The training steps that the paths of some files tell. */

export type StepUnit = "step" | "epoch";

/** The surest first. */
const COUNTERS: [word: string, StepUnit][] = [
  ["(?:global|train)?steps?", "step"], // Lightning, DeepSpeed
  ["iter(?:ation)?s?", "step"], // Megatron, MMEngine
  ["checkpoints?", "step"], // transformers' Trainer, Flax
  ["epochs?", "epoch"],
];

/** A counter is a whole word. A diffusion model's time step is none, and a number before "-of-" counts shards. */
function numbersAfter(word: string, path: string): number[] {
  const pattern = new RegExp(`(?<![a-z]|\\btime[-_ ]|_time[-_ ])${word}[-_=. ]?(\\d{1,15})(?!\\d|-of-)`, "gi");
  return [...path.replace(/(?<=[a-z])(?=[A-Z])/g, "_").matchAll(pattern)].map(([, digits]) => Number(digits));
}

/** `steps` is empty unless the paths differ in such a number. A path without one has no step. */
export function stepsOfPaths(paths: Iterable<string>): { steps: Map<string, number>; unit: StepUnit } {
  const distinct = [...new Set(paths)];
  for (const [word, unit] of distinct.length > 1 ? COUNTERS : []) {
    const numbers = distinct.map((path) => numbersAfter(word, path));
    // A folder can have the step where the files in it all have the same number.
    for (let fromEnd = 1; numbers.some(({ length }) => length >= fromEnd); fromEnd++) {
      const steps = new Map<string, number>();
      for (const [index, path] of distinct.entries()) {
        const step = numbers[index].at(-fromEnd);
        if (step !== undefined) steps.set(path, step);
      }
      if (new Set(steps.values()).size > 1) return { steps, unit };
    }
  }
  return { steps: new Map(), unit: "step" };
}

/** The keys under which a checkpoint says how far it is. The surest first. */
export const COUNTER_KEYS: [StepUnit, RegExp][] = [
  ["step", /(^|\.)state\..+\.step$/], // PyTorch's optimizers
  ["step", /^(__metadata__\.)?(global_)?(steps?|iter|iter_num|iteration)$/], // Lightning, nanoGPT, Megatron
  ["epoch", /^(__metadata__\.)?epoch$/],
];
