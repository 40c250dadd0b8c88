/** From inputs to their report: each tensor is measured, and then all are judged together. */

import type { Filter } from "../inputs/filter.js";
import type { FileEntry, Inputs, RecordingEntry } from "../inputs/inputs.js";
import { measureEntries } from "../measure/entries.js";
import { Held } from "../read/held.js";
import type { Warning } from "../support/errors.js";
import { type Assessed, assemble, type Evidence } from "./assemble.js";
import type { RunSettings } from "./recording/estimating.js";
import { isGradient, roleOf, takesLossScale } from "./roles.js";
import type { Tensor } from "./schema.js";
import { callsOf, refuseTrialSettings } from "./trial/settings.js";

export interface Scan extends RunSettings {
  filter: Filter;
  /** About the settings, and how the inputs were made. */
  warnings: readonly Warning[];
  /** What to throw if the input must be a trial, and is none. */
  withoutReplays?: Error;
}

async function evidenceOf(found: Inputs, scan: Scan, held: Held): Promise<Evidence> {
  const { job, threads, filter, judging } = scan;
  // Where there are gradients, a loss scale leaves weights, activations and optimizer state alone.
  // Inputs are read once, so until a gradient has come, such a tensor is measured both ways.
  let hasGradients = false;
  const isSettled = (tensor: Pick<Tensor, "role">): boolean => job.scale === 1 || takesLossScale(tensor);
  const labelsOf = (entry: FileEntry): Pick<Tensor, "role" | "scale">[] => {
    // Measuring may take minutes, so what cannot be judged is refused first.
    refuseTrialSettings(judging.trial);
    const labels = { role: roleOf(entry, judging.roles) };
    hasGradients ||= isGradient(labels);
    if (isSettled(labels)) return [labels];
    const unscaled = { ...labels, scale: 1 };
    return hasGradients ? [unscaled] : [labels, unscaled];
  };

  const recordings: RecordingEntry[] = [];
  // A run's ranks are read together, so their files are kept open.
  const entries = found.entries((entry) => {
    held.keepSource(entry.recording.text);
    recordings.push(entry);
  });
  const measured = await measureEntries(found, job, threads, entries, labelsOf);
  const recorded = found.hasRecordings
    ? await (await import("./recording/runs.js")).readRuns(recordings, found, scan)
    : { tensors: [], skipped: [], warnings: [], runs: [] };
  hasGradients ||= recorded.tensors.some(isGradient);
  const saved: Tensor[] = measured.tensors.filter(
    (tensor) => isSettled(tensor) || (tensor.scale === 1) === hasGradients,
  );
  const tensors = saved.concat(recorded.tensors);
  const skipped = [...measured.skipped, ...recorded.skipped];
  const isTrial = callsOf(recorded.runs).length > 0;
  if (!isTrial && scan.withoutReplays) throw scan.withoutReplays;
  if (!isTrial && tensors.length === 0) throw found.nothingToScan(skipped);
  const warnings = [...scan.warnings, ...found.warnings, ...recorded.warnings, ...filter.unmatched()];
  return { ...job, ...recorded, tensors, skipped, warnings, excluded: found.excluded };
}

export async function scanInputs(found: Inputs, scan: Scan): Promise<Assessed> {
  const { filter, judging } = scan;
  const held = new Held();
  const evidence = await evidenceOf(found, scan, held).finally(() => held.letGo());
  return assemble(evidence, { ...judging, gate: { ...judging.gate, selects: filter.selects } });
}
