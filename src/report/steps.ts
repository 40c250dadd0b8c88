/** The training steps that the paths of some files tell. */

/** The surest word first. A number before "-of-" counts shards. */
const NUMBERED = ["(?:global_?)?steps?", "iter(?:ation)?s?", "checkpoints?", "epochs?"].map(
  (word) => new RegExp(`${word}[-_=. ]?(\\d{1,15})(?!\\d|-of-)`, "gi"),
);

/** Empty unless the paths differ in such a number. A path without one has no step. */
export function stepsOfPaths(paths: Iterable<string>): Map<string, number> {
  const distinct = [...new Set(paths)];
  for (const pattern of NUMBERED) {
    const numbers = distinct.map((path) => [...path.matchAll(pattern)].map(([, digits]) => Number(digits)));
    // A folder can have the step where the files in it all have the same number.
    for (let fromEnd = 1; numbers.some(({ length }) => length >= fromEnd); fromEnd++) {
      const steps = new Map(
        distinct.flatMap((path, index) => {
          const step = numbers[index].at(-fromEnd);
          return step === undefined ? [] : [[path, step]];
        }),
      );
      if (new Set(steps.values()).size > 1) return steps;
    }
  }
  return new Map();
}

/** Those without a step come first. */
export function byStep(left: { step?: number }, right: { step?: number }): number {
  return (left.step ?? -1) - (right.step ?? -1);
}
