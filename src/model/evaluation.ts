/** The name that a step's result has in a recording when an evaluation computes it. */
export function inEvaluation(name: string): string {
  return `evaluation:${name}`;
}
