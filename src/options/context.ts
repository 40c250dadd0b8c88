/** What a command needs to work on tensors that it holds open together. */

import { type Filter, filterOf } from "../inputs/filter.js";
import type { ReadOptions } from "../inputs/inputs.js";
import { type Holder, holding } from "../inputs/open-tensors.js";
import type { Running } from "../measure/pairs.js";
import type { Warning } from "../support/errors.js";
import { type Options, readOptionsOf, type Surroundings, threadsOf } from "./common.js";

export interface Context extends Running {
  holder: Holder;
  reading: ReadOptions;
  filter: Filter;
  /** About the files that were read, and the globs that have matched nothing. */
  inputWarnings(): Warning[];
}

export async function withContext<T>(
  options: Options,
  { stdin, onProgress }: Surroundings,
  use: (context: Context) => Promise<T>,
): Promise<T> {
  const threads = threadsOf(options);
  const filter = await filterOf(options);
  const reading = readOptionsOf(options, { stdin });
  return holding((holder) => {
    const inputWarnings = (): Warning[] => [...holder.warnings, ...filter.unmatched()];
    return use({ holder, reading, filter, threads, onProgress, inputWarnings });
  });
}
