import { type Filter, filterOf } from "../inputs/filter.js";
import { type Input, Inputs } from "../inputs/inputs.js";
import { measureLabelled } from "../measure/members.js";
import type { Job } from "../measure/tally.js";
import { estimateRecorded } from "../record/estimating.js";
import { recordedTensors } from "../record/pooling.js";
import { OUTPUT_KINDS } from "../render/outputs.js";
import { assemble, type Judging, withRole } from "../report/assemble.js";
import { commonCasts } from "../report/gate/baseline.js";
import { ScaleByRole } from "../report/scale-by-role.js";
import type { Report } from "../report/schema.js";
import type { Warning } from "../support/errors.js";
import {
  type CastOptions,
  castsOf,
  castWarnings,
  type InputOptions,
  type JudgingOptions,
  readOptionsOf,
  type Surroundings,
  threadsOf,
} from "./options/common.js";
import { configOf, judgingOf } from "./options/judging.js";
import { prepareOutputs } from "./options/outputs.js";
import { parseScale } from "./options/quantities.js";

export interface ScanOptions extends CastOptions, InputOptions, JudgingOptions {
  /** The loss scale: 1024, "2^10" or "2**10". */
  scale?: number | string;
  threads?: number | string;
}

interface Settings {
  options: ScanOptions;
  job: Job;
  threads: number | undefined;
  filter: Filter;
  judging: Judging;
}

/** All that can be checked without the inputs. */
export async function settingsOf(given: ScanOptions): Promise<Settings> {
  const config = await configOf(given);
  const options: ScanOptions = {
    ...config,
    ...Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined)),
  };
  const job = { casts: castsOf(options), scale: parseScale(options.scale ?? 1, "--scale") };
  const threads = threadsOf(options);
  const filter = await filterOf(options);
  const judging = await judgingOf(options, config);
  const { baseline } = judging.gate;
  if (baseline) commonCasts(baseline, job.casts, job.scale);
  return { options, job, threads, filter, judging };
}

/** `earlier` has the warnings about how the inputs were made. */
export async function scan(
  inputs: readonly Input[],
  given: ScanOptions,
  surroundings: Surroundings = {},
  earlier: readonly Warning[] = [],
): Promise<Report> {
  const { options, job, threads, filter, judging } = await settingsOf(given);
  const found = await Inputs.find(inputs, { ...readOptionsOf(options, surroundings), selects: filter.selects });
  const writeOutputs = prepareOutputs(OUTPUT_KINDS, options, [...found.paths(), judging.gate.baseline?.path]);

  const byRole = new ScaleByRole(job.scale, judging.roles);
  const measured = await measureLabelled(found, job, threads, found.members(), (tensor) => byRole.labelsOf(tensor));
  const { skipped, recorded } = measured;
  const { tensors: summarised, recordings } = recordedTensors(recorded);
  const withRoles = summarised.map((tensor) => withRole(tensor, judging.roles));
  const estimated = estimateRecorded(withRoles, job, options.scale !== undefined, judging.gate);
  const tensors = [...byRole.settle(measured), ...estimated];
  const warnings = [...earlier, ...castWarnings(job.casts), ...found.warnings, ...filter.unmatched()];
  const evidence = { ...job, tensors, skipped, recordings, warnings, excluded: found.excluded };
  const report = assemble(evidence, { ...judging, gate: { ...judging.gate, selects: filter.selects } });
  await writeOutputs(report);
  return report;
}
