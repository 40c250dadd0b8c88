/**
 * What a few calls say of the inputs that were not tried. A language model's error is much the same on any text. A
 * classifier's is a hundred times as large on an input that it is unsure of, which the worst of four calls may miss.
 */

import { sumOf } from "../../../support/collections.js";

/** One cast's error on each call of one part, beside the error that was predicted for it. */
export interface Sample {
  errors: number[];
  predicted: number;
}

/** The 99% prediction bound from four calls under two casts: Student's t for 6 degrees, 3.14, times √(1 + 1/4). */
const DEVIATIONS = 3.5;
/** An error that happens to be near zero says nothing of the large ones. */
const LEAST_SHARE_OF_WORST = 0.1;

/** The multiple of the prediction that one input in a hundred reaches, if errors are log-normal. Zero if unknown. */
export function rareMultiple(samples: readonly Sample[]): number {
  const logs = samples
    .filter(({ errors, predicted }) => errors.length > 1 && Math.max(...errors) > 0 && predicted > 0)
    .map(({ errors, predicted }) => {
      const least = LEAST_SHARE_OF_WORST * Math.max(...errors);
      return errors.map((error) => Math.log(Math.max(error, least) / predicted));
    });
  if (logs.length === 0) return 0;
  const meanOf = (values: number[]): number => sumOf(values, (value) => value) / values.length;
  const squares = sumOf(logs, (own) => sumOf(own, (log) => (log - meanOf(own)) ** 2));
  const deviation = Math.sqrt(squares / sumOf(logs, ({ length }) => length - 1));
  return Math.exp(meanOf(logs.flat()) + DEVIATIONS * deviation);
}
