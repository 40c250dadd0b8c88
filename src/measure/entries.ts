/** Measures every tensor in the inputs, while the readers go on to the next. */

import type { FileEntry, Inputs, Skipped } from "../inputs/inputs.js";
import { Held } from "../read/held.js";
import { countOf, quantisationOf, sourcesOf, storedBytes } from "../tensor/values.js";
import type { Stats } from "./stats.js";
import type { Job } from "./tally.js";
import { measureAtOnce, measureTensor } from "./tensor.js";
import { SMALLEST_SENT_BYTES, Threads } from "./threads/threads.js";

export interface Measured extends Stats {
  file: string;
  name: string;
  dtype: string;
  shape: number[];
  quantised?: string;
  storedBytes?: number;
}

/** What the caller knows of a tensor. It stands in the result, ahead of the figures. */
export interface Labels {
  /** The tensor is measured at this scale, and not at the job's. */
  scale?: number;
}

/** Measures each tensor once for each set of labels that `labelsOf` gives it. */
export async function measureEntries<Own extends Labels = Labels>(
  inputs: Inputs,
  job: Job,
  threadCount: number | undefined,
  entries: AsyncIterable<FileEntry> | Iterable<FileEntry>,
  labelsOf: (tensor: FileEntry) => Own[] = () => [{} as Own],
): Promise<{ tensors: (Measured & Own)[]; skipped: Skipped[] }> {
  const tensors: (Measured & Own)[] = [];
  const skipped: Skipped[] = [];
  const pending = new Set<Promise<void>>();
  const failures: unknown[] = [];
  const threads = new Threads(threadCount);

  /** Keeps the tensor's sources open until the workers have given its figures. */
  const whenMeasured = (entry: FileEntry, stats: Promise<Stats>, keep: (stats: Stats) => void): void => {
    const held = new Held();
    held.keep(entry);
    const done: Promise<void> = stats
      .then(keep)
      .catch((error) => void failures.push(error))
      .finally(() => {
        held.letGo();
        pending.delete(done);
      });
    pending.add(done);
  };

  const submitAll = async (): Promise<void> => {
    for await (const entry of entries) {
      const { file, name, values, skip } = entry;
      if (failures.length > 0) break;
      if (skip !== undefined || !values) {
        skipped.push({ file, name, ...(skip ?? { code: "not-floating", reason: "no values" }) });
        continue;
      }
      const [source] = sourcesOf(values);
      if (source && !source.spooled && source.size >= SMALLEST_SENT_BYTES) threads.expect(inputs.totalBytes);
      for (const labels of labelsOf(entry)) {
        const ownJob = labels.scale === undefined ? job : { ...job, scale: labels.scale };
        const index = tensors.length++;
        const keep = (stats: Stats): void => {
          const { dtype, shape } = values;
          tensors[index] = { file, name, dtype: dtype.name, shape, ...labels, ...quantisationOf(values), ...stats };
        };
        if (countOf(values) * values.dtype.bytes < SMALLEST_SENT_BYTES) {
          keep(measureAtOnce(values, ownJob));
          inputs.advance(source, storedBytes(values));
          if (threads.owesTurn()) await threads.giveTurn();
          continue;
        }
        const { stats } = await measureTensor(values, ownJob, threads, (bytes) => inputs.advance(source, bytes));
        whenMeasured(entry, stats, keep);
      }
    }
  };

  await inputs.checkingCrcsAfter(async () => {
    try {
      await submitAll();
    } finally {
      await Promise.all(pending);
      await threads.close();
    }
    if (failures.length > 0) throw failures[0];
  });
  if (!inputs.hasRecordings && !tensors.some(({ count }) => count > 0)) throw inputs.nothingToScan(skipped);
  return { tensors, skipped };
}
