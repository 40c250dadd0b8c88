/** Measures every tensor in the inputs, while the readers go on to the next. */

import type { FileEntry, Inputs, Skipped } from "../inputs/inputs.js";
import type { Operand } from "../inputs/open-tensors.js";
import { Held } from "../read/held.js";
import { countOf, quantisationOf, sourcesOf, storedBytes } from "../tensor/values.js";
import type { Stats } from "./stats.js";
import type { Job } from "./tally.js";
import { measureAtOnce, measureTensor } from "./tensor.js";
import { SMALLEST_SENT_BYTES, type Threads, withThreads } from "./threads/threads.js";

export interface Measured extends Operand, Stats {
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

  const submitAll = async (threads: Threads): Promise<void> => {
    for await (const entry of entries) {
      const { file, name, values, skip } = entry;
      threads.check();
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
        // Its sources stay open until the workers have given its figures.
        const held = new Held();
        held.keep(entry);
        threads.follow(stats.then(keep).finally(() => held.letGo()));
      }
    }
  };

  await inputs.checkingCrcsAfter(() => withThreads(threadCount, submitAll));
  if (!inputs.hasRecordings && !tensors.some(({ count }) => count > 0)) throw inputs.nothingToScan(skipped);
  return { tensors, skipped };
}
