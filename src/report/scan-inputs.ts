/** From inputs to their report: each tensor is measured, and then all are judged together. */

import type { Filter } from "../inputs/filter.js";
import { type FileEntry, type Inputs, isRecording, type RecordingEntry } from "../inputs/inputs.js";
import { measureEntries } from "../measure/entries.js";
import type { Job } from "../measure/tally.js";
import { Held } from "../read/held.js";
import type { Warning } from "../support/errors.js";
import { type Assessed, assemble, type Evidence, type Judging } from "./assemble.js";
import { isGradient, roleOf, takesLossScale } from "./roles.js";
import type { Tensor } from "./schema.js";
import { callsOf, refuseTrialSettings } from "./trial/selecting.js";

export interface Scan {
  job: Job;
  /** Whether the job's scale was asked for. Otherwise a recording's steps each find their own. */
  hasScale: boolean;
  /** Whether a long run's report is to retain every step. */
  retainsAll: boolean;
  threads: number | undefined;
  filter: Filter;
  judging: Judging;
  /** About the settings, and how the inputs were made. */
  warnings: readonly Warning[];
  /** What to throw if the input must be a trial, and is none. */
  withoutReplays?: Error;
}

/** Takes the recordings out of the entries, and keeps their files open: a run's ranks are read together. */
async function* withoutRecordings(
  found: Inputs,
  recordings: RecordingEntry[],
  held: Held,
  { judging }: Scan,
): AsyncGenerator<FileEntry> {
  for await (const entry of found.entries()) {
    if (isRecording(entry)) {
      held.keepSource(entry.recording.text);
      recordings.push(entry);
    } else {
      // Measuring may take minutes, so what cannot be judged is refused first.
      if (entry.values) refuseTrialSettings(judging.trial);
      yield entry;
    }
  }
}

async function evidenceOf(found: Inputs, scan: Scan, held: Held): Promise<Evidence> {
  const { job, threads, filter, judging } = scan;
  // Where there are gradients, a loss scale leaves weights, activations and optimizer state alone.
  // Inputs are read once, so until a gradient has come, such a tensor is measured both ways.
  let hasGradients = false;
  const isSettled = (tensor: Pick<Tensor, "role">): boolean => job.scale === 1 || takesLossScale(tensor);
  const labelsOf = (entry: FileEntry): Pick<Tensor, "role" | "scale">[] => {
    const labels = { role: roleOf(entry, judging.roles) };
    hasGradients ||= isGradient(labels);
    if (isSettled(labels)) return [labels];
    const unscaled = { ...labels, scale: 1 };
    return hasGradients ? [unscaled] : [labels, unscaled];
  };

  const recordings: RecordingEntry[] = [];
  const entries = withoutRecordings(found, recordings, held, scan);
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
