/** What an output may lose. The Python side is given the same limits, to know where to look for a fix. */

export interface OutputLimits {
  error: number;
  /** For integers, and outputs whose shape differs: a near tie may flip them. */
  discrete: number;
  /** Sources are sought for an error over this. */
  blame: number;
  /** An error over `error` is a fault if a fix that keeps under `weightShare` wide divides it by `gain`. */
  avoidable: { error: number; weightShare: number; gain: number } | null;
}

/** An error under this is nothing to explain, to avoid, or to hold against a baseline. */
export const NOTABLE_ERROR = 0.01;

export const DEFAULT_LIMITS: OutputLimits = {
  error: 0.1,
  discrete: 0.5,
  blame: NOTABLE_ERROR,
  avoidable: { error: NOTABLE_ERROR, weightShare: 0.05, gain: 5 },
};

/** A limit that the user gives takes the place of both default rules. */
export function outputLimits(given: number | null | undefined): OutputLimits {
  if (given === undefined || given === null) return DEFAULT_LIMITS;
  const discrete = Math.max(DEFAULT_LIMITS.discrete, given);
  return { error: given, discrete, blame: Math.min(NOTABLE_ERROR, given), avoidable: null };
}
