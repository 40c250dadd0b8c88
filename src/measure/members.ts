/** Measures every tensor in the inputs, while the readers go on to the next. */

import { release, retain } from "../bytes/source.js";
import type { FileMember, Inputs, Skipped } from "../inputs/inputs.js";
import { countOf, quantisationOf, sourcesOf, storedBytes, type Values } from "../tensor/values.js";
import type { Figures } from "./figures.js";
import type { Job } from "./job.js";
import { measureAtOnce, measureTensor } from "./tensor.js";
import { SMALLEST_SENT_BYTES, Threads } from "./threads/threads.js";

export interface Measured extends Figures {
  file: string;
  name: string;
  dtype: string;
  shape: number[];
  quantised?: string;
  storedBytes?: number;
  /** Set when it is not the job's. */
  scale?: number;
}

export interface Measurements {
  tensors: Measured[];
  skipped: Skipped[];
  /** The results in recordings, which have summaries in place of values. */
  recorded: FileMember[];
}

/** With a `scale`, it is measured at that one, and not at the job's. */
export type MemberToMeasure = FileMember & { scale?: number };

function measuredOf({ file, name, scale }: MemberToMeasure, values: Values, figures: Figures): Measured {
  const { dtype, shape } = values;
  return { file, name, dtype: dtype.name, shape, ...quantisationOf(values), ...(scale && { scale }), ...figures };
}

/** `members` are the inputs' own, unless the caller has already walked them. */
export async function measureMembers(
  inputs: Inputs,
  job: Job,
  threadCount: number | undefined,
  members: AsyncIterable<MemberToMeasure> | Iterable<MemberToMeasure> = inputs.members(),
): Promise<Measurements> {
  const tensors: Measured[] = [];
  const skipped: Skipped[] = [];
  const recorded: FileMember[] = [];
  const pending = new Set<Promise<void>>();
  const failures: unknown[] = [];
  const threads = new Threads(threadCount);
  try {
    for await (const member of members) {
      const { file, name, values, skip, scale } = member;
      if (failures.length > 0) break;
      if (member.recorded) {
        recorded.push(member);
        continue;
      }
      if (skip !== undefined || !values) {
        skipped.push({ file, name, ...(skip ?? { code: "not-floating", reason: "no values" }) });
        continue;
      }
      const sources = sourcesOf(values);
      const [source] = sources;
      if (source && !source.spooled && source.size >= SMALLEST_SENT_BYTES) threads.expect(inputs.totalBytes);
      const ownJob = scale === undefined ? job : { ...job, scale };
      const index = tensors.length++;
      const keep = (finished: Figures): void => {
        tensors[index] = measuredOf(member, values, finished);
      };
      if (countOf(values) * values.dtype.bytes < SMALLEST_SENT_BYTES) {
        keep(measureAtOnce(values, ownJob));
        inputs.advance(source, storedBytes(values));
        if (threads.owesTurn()) await threads.giveTurn();
        continue;
      }
      const { result: figures } = await measureTensor(values, ownJob, threads, (bytes) =>
        inputs.advance(source, bytes),
      );
      if (!(figures instanceof Promise)) {
        keep(figures);
        continue;
      }
      sources.forEach(retain);
      const done: Promise<void> = figures
        .then(keep)
        .catch((error) => void failures.push(error))
        .finally(() => {
          sources.forEach(release);
          pending.delete(done);
        });
      pending.add(done);
    }
  } finally {
    await Promise.all(pending);
    await threads.close();
  }
  if (failures.length > 0) throw failures[0];
  if (recorded.length === 0 && !tensors.some(({ count }) => count > 0)) throw inputs.nothingToScan(skipped);
  return { tensors, skipped, recorded };
}
