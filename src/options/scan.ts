/** The options of the commands that measure inputs and judge them. */

import { filterOf } from "../inputs/filter.js";
import { commonCasts } from "../report/gate/baseline.js";
import type { Scan } from "../report/scan-inputs.js";
import { castWarnings, type Options, threadsOf } from "./common.js";
import { configOf, judgingOf } from "./judging.js";
import { parseScale } from "./quantities.js";
import { rangeCastsOf } from "./trial.js";

export interface Settings extends Scan {
  options: Options;
}

/** All that can be checked without the inputs. */
export async function settingsOf(given: Options): Promise<Settings> {
  const config = await configOf(given);
  const options: Options = {
    ...config,
    ...Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined)),
  };
  const job = { casts: rangeCastsOf(options), scale: parseScale(options.scale ?? 1, "--scale") };
  const threads = threadsOf(options);
  const filter = await filterOf(options);
  const judging = await judgingOf(options, config);
  const { baseline } = judging.gate;
  if (baseline) commonCasts(baseline, job.casts, job.scale);
  return {
    options,
    job,
    threads,
    filter,
    judging,
    hasScale: options.scale !== undefined,
    retainsAll: options.all === true,
    warnings: castWarnings(job.casts),
  };
}
