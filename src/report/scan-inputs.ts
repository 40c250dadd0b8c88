/** From inputs to their report: each tensor is measured, and then all are judged together. */
import type { Filter } from "../inputs/filter.js";
import type { Inputs } from "../inputs/inputs.js";
import { measureLabelled } from "../measure/entries.js";
import type { Job } from "../measure/tally.js";
import type { Warning } from "../support/errors.js";
import { type Assessed, assemble, type Judging, withRole } from "./assemble.js";
import { estimateRecorded } from "./recording/estimating.js";
import { recordedTensors } from "./recording/pooling.js";
import { ScaleByRole } from "./scale-by-role.js";

export interface Scan {
  job: Job;
  /** Whether the job's scale was asked for. Otherwise a recording's steps each find their own. */
  hasScale: boolean;
  threads: number | undefined;
  filter: Filter;
  judging: Judging;
  /** About the settings, and how the inputs were made. */
  warnings: readonly Warning[];
}

export async function scanInputs(found: Inputs, scan: Scan): Promise<Assessed> {
  const { job, threads, filter, judging } = scan;
  const byRole = new ScaleByRole(job.scale, judging.roles);
  const measured = await measureLabelled(found, job, threads, found.entries(), (tensor) => byRole.labelsOf(tensor));
  const { skipped, recorded } = measured;
  const { tensors: summarised, recordings } = recordedTensors(recorded);
  const withRoles = summarised.map((tensor) => withRole(tensor, judging.roles));
  const estimated = estimateRecorded(withRoles, job, scan.hasScale, judging.gate);
  const tensors = [...byRole.settle(measured), ...estimated];
  const warnings = [...scan.warnings, ...found.warnings, ...filter.unmatched()];
  const evidence = { ...job, tensors, skipped, recordings, warnings, excluded: found.excluded };
  return assemble(evidence, { ...judging, gate: { ...judging.gate, selects: filter.selects } });
}
